//! Passwords, users and TLS.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use mysql::prelude::Queryable;
use mysql::{ChangeUserOpts, Conn};

use crate::raw::{self, Raw};
use crate::support::{PASSWORD, Server, numapool, rows, run, try_run, wait_for};
use crate::{code, table};

pub fn user(server: &Server, args: &str, password: &str) -> Result<String, String> {
    fs::write(server.path("password"), format!("{password}\r\n")).unwrap();
    let input = File::open(server.path("password")).unwrap();
    try_run(numapool(server.dir.path()).arg("user").args(args.split(' ')).stdin(input))
}

#[test]
fn both_plugins_take_the_right_password_and_no_other() {
    let server = Server::start();
    for plugin in ["caching_sha2_password", "mysql_native_password"] {
        let attempt = |user, password| {
            let mut client = server.as_user(user, password).client("mariadb");
            try_run(client.arg(format!("--default-auth={plugin}")).args(["-Ne", "SELECT 1"]))
        };
        assert_eq!(attempt("root", PASSWORD).unwrap(), "1\n");
        for (user, password) in
            [("root", "wrong-secret"), ("root", ""), ("nobody", PASSWORD), ("nobody", "")]
        {
            let error = attempt(user, password).unwrap_err();
            assert!(
                error.contains(&format!("ERROR 1045 (28000): Access denied for user '{user}'")),
                "{error}"
            );
        }
    }
    let mut client = Raw::open(server.port);
    let scramble = client.scramble();
    client.answer(0, b"?", "some_other_plugin");
    assert_eq!(client.receive(), [&b"\xfecaching_sha2_password\0"[..], &scramble, b"\0"].concat());

    let mut replay = Raw::open(server.port);
    replay.scramble();
    replay.answer(0, &raw::native_proof(&scramble), "mysql_native_password");
    assert_eq!(replay.error(), 1045);
    assert!(!(server.process.output() + &server.metrics()).contains("secret"));
}

#[test]
fn users_are_added_limited_and_removed() {
    let server = Server::start();
    let mut root = table(&server, 1);
    user(&server, "add reader", "pass word é").unwrap();
    user(&server, "add writer --read-write", "first-secret").unwrap();
    user(&server, "password writer", "second-secret").unwrap();
    assert!(user(&server, "add reader", "x").unwrap_err().contains("exists"));
    assert!(user(&server, "add root", "x").unwrap_err().contains("built in"));
    assert!(user(&server, "password root", "x").unwrap_err().contains("built in"));
    let astray = user(&server, "remove reader --data-dir typo", "").unwrap_err();
    assert!(astray.contains("no data directory") && !server.path("typo").exists(), "{astray}");
    assert!(user(&server, "add open", "").unwrap_err().contains("empty"));
    assert_eq!(user(&server, "list", "").unwrap(), "reader\tread-only\nwriter\tread-write\n");
    let file = server.path("data/users.toml");
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    assert!(!fs::read_to_string(&file).unwrap().contains("secret"));
    server.reload("");

    let mut reader = server.as_user("reader", "pass word é").connect();
    let mut writer = server.as_user("writer", "second-secret").connect();
    assert_eq!(code(Conn::new(server.as_user("writer", "first-secret").options())), 1045);
    for write in ["DELETE FROM app.t", "DROP TABLE app.t", "CREATE DATABASE mine"] {
        assert!(
            reader.query_drop(write).is_err() && reader.exec_drop(write, ()).is_err(),
            "{write}"
        );
    }
    writer.query_drop("UPDATE app.t SET k = 9").unwrap();
    assert_eq!(rows(&mut reader, "SELECT k FROM app.t"), ["9"]);

    assert_eq!(rows(&mut reader, "SHOW PROCESSLIST").len(), 1);
    assert_eq!(rows(&mut root, "SHOW PROCESSLIST").len(), 3);
    let kill = format!("KILL {}", writer.connection_id());
    assert_eq!(code(reader.query_drop(&kill)), 1095);
    root.query_drop(&kill).unwrap();
    wait_for("the connection to end", || writer.ping().err());

    let mut idle = server.as_user("reader", "pass word é").connect();
    user(&server, "remove reader", "").unwrap();
    server.reload("");
    assert_eq!(code(Conn::new(server.as_user("reader", "pass word é").options())), 1045);
    assert!(reader.query_drop("SELECT k FROM app.t").is_err(), "its open connections end too");
    user(&server, "add reader", "a namesake's").unwrap();
    server.reload("");
    assert!(idle.ping().is_err(), "also those that were silent until the name was taken again");
    fs::set_permissions(&file, fs::Permissions::from_mode(0o644)).unwrap();
    assert!(server.reload("").contains("chmod 600"));
}

#[test]
fn a_change_of_user_takes_the_new_access_and_can_still_be_seen_and_killed() {
    let server = Server::start();
    let (mut root, mut changed) = (table(&server, 1), server.connect());
    user(&server, "add reader", "secret").unwrap();
    server.reload("");
    let reader = ChangeUserOpts::new().with_user(Some("reader".into()));
    changed.change_user(reader.with_pass(Some("secret".into()))).unwrap();
    assert_eq!(code(changed.query_drop("DELETE FROM app.t")), 1142);
    assert!(rows(&mut root, "SHOW PROCESSLIST").iter().any(|row| row.contains("reader")));
    root.query_drop(format!("KILL {}", changed.connection_id())).unwrap();
    wait_for("the connection to end", || changed.ping().err());
}

#[test]
fn tls_carries_large_results_and_can_be_required() {
    let tls = "[server.tls]\ncertificate = 'cert.pem'\nkey = 'key.pem'\n";
    let dir = Server::folder(tls);
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=127.0.0.1 \
                   -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem";
    run(Command::new("openssl").current_dir(&dir).args(request.split_whitespace()));
    let server = Server::launch(numapool(dir.path()).arg("serve"), dir);
    drop(table(&server, 20_000));
    // As an editor on Windows saves it.
    let key = fs::read_to_string(server.path("key.pem")).unwrap();
    fs::write(server.path("key.pem"), format!("\u{feff}{}", key.replace('\n', "\r\n"))).unwrap();
    server.reload(&format!("{tls}required = true"));

    let mut client = server.client("mariadb");
    client.current_dir(&server.dir).args([
        "--ssl",
        "--ssl-ca=cert.pem",
        "--ssl-verify-server-cert",
    ]);
    assert_eq!(run(client.args(["-Ne", "SELECT c FROM app.t"])).len(), 20_000 * 121);
    assert_eq!(code(Conn::new(server.options())), 3159);

    fs::write(server.path("cert.pem"), key.replace('\n', " ") + "and more").unwrap();
    let log = server.reload(tls);
    assert!(log.contains("cert.pem does not hold a PEM certificate\n"), "{log}");
}

#[test]
fn a_version_1_certificate_serves_and_a_stranger_to_the_key_is_named() {
    let tls = "[server.tls]\ncertificate = 'cert.pem'\nkey = 'key.pem'\nrequired = true\n";
    let dir = Server::folder(tls);
    let openssl =
        |args: &str| run(Command::new("openssl").current_dir(&dir).args(args.split_whitespace()));
    openssl("req -newkey rsa:2048 -nodes -subj /CN=db -keyout key.pem -out request.pem");
    openssl("x509 -req -in request.pem -signkey key.pem -days 1 -out cert.pem");
    openssl("genpkey -algorithm ed25519 -out other.pem");
    let server = Server::launch(numapool(dir.path()).arg("serve"), dir);
    assert_eq!(run(server.client("mariadb").args(["--ssl", "-Ne", "SELECT 1"])), "1\n");
    let log = server.reload(&tls.replace("key.pem", "other.pem"));
    assert!(log.contains("the key is not the one of the first certificate"), "{log}");
}
