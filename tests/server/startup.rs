//! The first start, and starts that must fail.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::support::{Server, numapool, run, try_run};
use crate::table;

#[test]
fn the_commands_that_a_first_start_prints_work() {
    let dir = Server::folder("");
    let mut command = numapool(dir.path());
    command.args(["serve", "--demo", "--data-dir", "my data"]).env_remove("NUMAPOOL_ROOT_PASSWORD");
    let mut server = Server::launch(&mut command, dir);
    let printed = |server: &Server, part: &str, more: &str| {
        let output = server.process.output();
        let line = output.lines().find(|line| line.contains(part)).unwrap();
        run(Command::new("sh").args(["-c", &format!("{} {more}", line.trim_end_matches(" run"))]))
    };
    let count = "-Ne 'SELECT COUNT(*) FROM sbtest.sbtest1'";
    assert_eq!(printed(&server, "  mariadb ", count), "100000\n");
    assert_eq!(printed(&server, " -e ", "").lines().count(), 6);
    assert!(printed(&server, "  sysbench ", "--events=100 run").contains("read:  "));

    let mode = |name| fs::metadata(server.path(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!((mode("my data"), mode("my data/root.cnf")), (0o700, 0o600));
    let options = fs::read_to_string(server.path("my data/root.cnf")).unwrap();
    assert!(!server.process.output().contains(options.rsplit('=').next().unwrap().trim()));
    assert!(server.as_user("root", "").try_sql("SELECT 1").unwrap_err().contains("ERROR 1045"));

    printed(&server, "  mariadb ", "-e 'DELETE FROM sbtest.sbtest1 WHERE id = 1'");
    server.stop();
    let again = Server::launch(&mut command, Server::folder(""));
    assert_eq!(printed(&again, "  mariadb ", count), "99999\n");
    assert_eq!(fs::read_to_string(server.path("my data/root.cnf")).unwrap(), options);
}

#[test]
fn a_second_server_on_the_same_port_or_data_is_refused() {
    let server = Server::start();
    drop(table(&server, 3));
    let (sql, metrics) =
        (format!("127.0.0.1:{}", server.port), format!("127.0.0.1:{}", server.metrics_port));
    for (args, says) in [
        (
            ["--listen", &sql],
            format!("cannot listen on {sql}; choose another address with --listen"),
        ),
        (["--metrics-listen", &metrics], format!("cannot listen on {metrics}")),
        (["--data-dir", "data"], "in use".to_owned()),
    ] {
        let error = try_run(numapool(server.dir.path()).arg("serve").args(args)).unwrap_err();
        assert!(error.contains(&says), "{error}");
    }
    assert_eq!(server.sql("SELECT COUNT(*) FROM app.t"), "3\n");
}

#[test]
fn a_bad_config_is_refused_before_any_data_is_made() {
    for (config, says) in [
        ("[placement]\ncpus = '60000'", "numapool.toml:2: CPU 60000 is absent"),
        ("[server]\nport = 1", "numapool.toml:2: unknown key `port`"),
        ("[server]\ntopology_file = 'none.toml'", "none.toml: cannot read the file"),
        (
            "[server]\ntopology_file = 'a.toml'\n[steal]",
            "numapool.toml:2: this file has topology sections too",
        ),
        ("[server.limits]\npacket_size = 10", "`packet_size` must be from"),
        ("[server.tls]\nkey = 'key.pem'", "needs both"),
        (
            "[server.tls]\nkey = 'key.pem'\ncertificate = 'none.pem'",
            "cannot read a PEM certificate from none.pem",
        ),
    ] {
        let dir = Server::folder(config);
        let error = try_run(numapool(dir.path()).arg("serve")).unwrap_err();
        assert!(error.contains(says), "{error}");
        assert!(!dir.path().join("data").exists());
    }
    let dir = Server::folder("");
    let refusal =
        |name, value| try_run(numapool(dir.path()).arg("serve").env(name, value)).unwrap_err();
    assert!(refusal("NUMAPOOL_LISTEN", "3307").contains("write HOST:PORT"));
    assert!(refusal("NUMAPOOL_LISTEN", "0.0.0.0:0").contains("requires TLS"));
    assert!(refusal("NUMAPOOL_ROOT_PASSWORD", "").contains("the password is empty"));
}

#[test]
fn flags_override_variables_which_override_the_file() {
    let dir = Server::folder("[server]\ndata_dir = 'from-file'");
    let used = |command: &mut Command| try_run(command).unwrap_err();
    let list = || {
        let mut command = numapool(dir.path());
        command.args(["user", "list"]).env("NUMAPOOL_DATA_DIR", "from-variable");
        command
    };
    assert!(used(list().args(["--data-dir", "from-flag"])).contains("from-flag"));
    assert!(used(&mut list()).contains("from-variable"));
    assert!(used(list().env_remove("NUMAPOOL_DATA_DIR")).contains("from-file"));
}
