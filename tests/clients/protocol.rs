//! Real drivers with server-side cursors and with compression. Each program checks its own answers,
//! and prints a line for each way of connecting that it has tried.

use std::fs;
use std::process::Command;

use mysql::prelude::Queryable;

use crate::support::{Server, numapool, run};

/// Where `scripts/packages full` puts MySQL's own clients, and a Python that has its connector.
pub const MYSQL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/target/tools/mysql");
const PYTHON: &str = "target/tools/python/bin/python";
const ROWS: u32 = 20_000;

/// A server that offers TLS. Its `app.t` has the ids 1 to [`ROWS`], each also as 100 digits in `c`,
/// and so has its file `rows.tsv`.
fn server() -> Server {
    let dir = Server::folder("[server.tls]\ncertificate = 'cert.pem'\nkey = 'key.pem'");
    let request =
        "req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=db -keyout key.pem -out cert.pem";
    run(Command::new("openssl").current_dir(&dir).args(request.split_whitespace()));
    let server = Server::launch(numapool(dir.path()).arg("serve"), dir);
    let lines: String = (1..=ROWS).map(|id| format!("{id}\t{id:0>100}\n")).collect();
    fs::write(server.path("rows.tsv"), lines).unwrap();
    let values: Vec<_> = (1..=ROWS).map(|id| format!("({id},'{id:0>100}')")).collect();
    let create = "CREATE DATABASE app; USE app; CREATE TABLE t (id INT PRIMARY KEY, c LONGTEXT); \
                  CREATE TABLE copy LIKE t; INSERT INTO t VALUES";
    server.connect().query_drop(format!("{create} {}", values.join(","))).unwrap();
    server
}

fn lines_of(program: &mut Command) -> Vec<String> {
    let server = server();
    let program = program.args([&server.port.to_string(), &server.password]);
    run(program.arg(server.path("rows.tsv"))).lines().map(str::to_owned).collect()
}

/// Loads a file, sends a statement of 17 MB and reads it all back, with `flags`.
fn command_line(program: &str, flags: &[&[&str]]) {
    let server = server();
    let long = "0123456789".repeat(1_700_000);
    let script = format!(
        "TRUNCATE copy; LOAD DATA LOCAL INFILE 'rows.tsv' INTO TABLE copy;\n\
         INSERT INTO copy VALUES (99999, '{long}');\nSELECT * FROM copy;\n"
    );
    fs::write(server.path("script.sql"), script).unwrap();
    let expected =
        fs::read_to_string(server.path("rows.tsv")).unwrap() + &format!("99999\t{long}\n");
    for &flags in flags {
        let client = || {
            let mut client = server.client(program);
            client.current_dir(&server.dir).args(flags);
            client.args(["--local-infile=1", "--max-allowed-packet=64M", "-N", "app"]);
            client
        };
        // MySQL's client takes its own commands only with this, and MariaDB's has no such flag.
        let status = run(client().args(["--loose-commands", "-e", "status"]));
        assert!(status.contains("Compressed"), "{flags:?}: {status}");
        let script = fs::File::open(server.path("script.sql")).unwrap();
        assert!(run(client().stdin(script)) == expected, "{flags:?}");
    }
}

/// Builds the C program with the flags that `config` prints, and runs it.
fn c_library(config: &str) {
    let directory = tempfile::tempdir().unwrap();
    let program = directory.path().join("cursors");
    let flags = ["--include", "--libs"].map(|part| run(Command::new(config).arg(part))).join(" ");
    let mut cc = Command::new("cc");
    cc.args(["-Wall", "-Werror", "tests/clients/protocol/cursors.c", "-o"]).arg(&program);
    run(cc.args(flags.split_whitespace()).arg(format!("-Wl,-rpath,{MYSQL}/lib")));
    assert_eq!(lines_of(&mut Command::new(program)), ["plain", "compressed"]);
}

#[test]
fn the_mariadb_client_compresses() {
    command_line("mariadb", &[&["--compress"], &["--compress", "--ssl"]]);
}

#[test]
#[ignore = "needs MySQL's clients; make test-full"]
fn the_mysql_client_compresses() {
    let [zlib, zstd] = ["--compression-algorithms=zlib", "--compression-algorithms=zstd"];
    let [plain, tls] = ["--ssl-mode=DISABLED", "--ssl-mode=REQUIRED"];
    let flags: [&[&str]; 4] =
        [&[zlib, plain], &[zlib, tls], &[zstd, plain], &[zstd, tls, "--zstd-compression-level=12"]];
    command_line(&format!("{MYSQL}/bin/mysql"), &flags);
}

#[test]
#[ignore = "needs libmariadb's headers; make test-full"]
fn libmariadb_fetches_from_cursors() {
    c_library("mariadb_config");
}

#[test]
#[ignore = "needs MySQL's clients; make test-full"]
fn libmysqlclient_fetches_from_cursors() {
    c_library(&format!("{MYSQL}/bin/mysql_config"));
}

#[test]
#[ignore = "needs PHP; make test-full"]
fn php_mysqli_compresses_and_fetches_from_cursors() {
    let arguments = ["-d", "memory_limit=1G", "tests/clients/protocol/mysqli.php"];
    let tried = lines_of(Command::new("php").args(arguments));
    assert_eq!(tried, ["plain", "compressed", "compressed in TLS"]);
}

#[test]
#[ignore = "needs MySQL's Connector/Python; make test-full"]
fn connector_python_compresses() {
    let tried = lines_of(Command::new(PYTHON).arg("tests/clients/protocol/connector.py"));
    assert_eq!(tried, ["pure plain", "pure TLS", "C plain", "C TLS"]);
}

#[test]
#[ignore = "needs a JDK; make test-full"]
fn mariadb_jdbc_fetches_in_parts_and_compresses() {
    let arguments =
        ["-cp", "/usr/share/java/mariadb-java-client.jar", "tests/clients/protocol/Fetch.java"];
    let tried = lines_of(Command::new("java").args(arguments));
    assert_eq!(tried, ["useCompression=false", "useCompression=true"]);
}
