//! `LOAD DATA LOCAL`, with files as they are really saved, cut into packets anywhere.

use crate::common::{Client, Database, Probe};

const CSV: &str = "FIELDS TERMINATED BY ',' OPTIONALLY ENCLOSED BY '\"'";

fn load(client: &mut Client, options: &str, file: &[u8], chunk: usize) -> Result<String, u16> {
    client.run("TRUNCATE t");
    let mut sink = Probe { file, chunk, ..Probe::default() };
    let result =
        client.send(&format!("LOAD DATA LOCAL INFILE 'f' INTO TABLE t {options}"), &mut sink);
    assert!(sink.file.is_empty(), "the file is drained, also after an error");
    let rows = client.run("SELECT * FROM t");
    assert!(result.is_ok() || rows.is_empty(), "a failed load left rows");
    result.map(|()| rows).map_err(|error| error.code())
}

#[test]
fn files_load_as_in_mysql_or_fail_whole() {
    let database = Database::new();
    let mut client = database.login("root");
    client.run("CREATE TABLE t (id INT PRIMARY KEY, name VARCHAR(20))");
    let windows = format!(r"{CSV} LINES TERMINATED BY '\r\n' IGNORE 1 LINES");
    let cases: &[(&str, &[u8], Result<&str, u16>)] = &[
        ("", b"1\ta\\tb\n2\t\\N\n3\tNULL\n4\t", Ok("1|a\tb 2|NULL 3|NULL 4|")),
        (
            CSV,
            b"1,\"a,\"\"b\"\"\nc\"\n2,NULL\n\"3\",5\" disk\n",
            Ok("1|a,\"b\"\nc 2|NULL 3|5\" disk"),
        ),
        (CSV, "\u{FEFF}1,é\n\n2,b\n\n".as_bytes(), Ok("1|é 2|b")),
        (&windows, b"id,name\r\n1,\"a\"\r\n2,b\r\n", Ok("1|a 2|b")),
        (
            "CHARACTER SET latin1 FIELDS TERMINATED BY '||' (name, @skip, id)",
            b"\xE9||x|y||1\n",
            Ok("1|é"),
        ),
        ("", b"1\tfirst\n1\tsecond\n", Ok("1|first")),
        ("", b"", Ok("")),
        (CSV, b"1,a\r\n2,b\r\n", Err(1083)),
        (CSV, b"1,\"a\"\r\n", Err(1083)),
        (&windows, b"id,name\n1,a\n2,b\n", Err(1083)),
        (CSV, b"1,a\n2;b\n3,c\n", Err(1261)),
        (CSV, b"1,a,b\n", Err(1262)),
        (CSV, b"1,\"open\n2,b\n", Err(1261)),
        (CSV, b"id,name\n1,a\n", Err(1366)),
        (CSV, b"1,\xE9\n", Err(1366)),
        (CSV, b"\xFF\xFE1\0,\0a\0", Err(1235)),
    ];
    for (options, file, expected) in cases {
        for chunk in [1, 2, 5, 4096] {
            assert_eq!(
                load(&mut client, options, file, chunk).as_deref().map_err(|code| *code),
                *expected,
                "{}",
                file.escape_ascii()
            );
        }
    }
    load(&mut client, "", b"1\t\\N\n2\tNULL\n", 9).unwrap();
    assert_eq!(client.run("SELECT id FROM t WHERE name IS NULL"), "1");
    let mut sink = Probe { file: b"1\tnew\n", chunk: 9, ..Probe::default() };
    client.send("LOAD DATA LOCAL INFILE 'f' REPLACE INTO TABLE t", &mut sink).unwrap();
    assert_eq!(client.run("SELECT name FROM t WHERE id = 1"), "new");
}

/// The warnings are those of MySQL 9.6.
#[test]
fn a_load_warns_of_what_it_rounds_cuts_or_guesses() {
    let database = Database::new();
    let mut client = database.login("root");
    client.run("CREATE TABLE t (day DATE, price DECIMAL(5,2))");
    let file = b"04/03/24\t1.234\n2020-01-01 10:00:00\t1.230\n2020-01-01\t1\n";
    let mut sink = Probe { file, chunk: 7, ..Probe::default() };
    client.send("LOAD DATA LOCAL INFILE 'f' INTO TABLE t", &mut sink).unwrap();
    assert_eq!(client.session.status().warnings, 3);
    assert_eq!(
        client.run("SHOW WARNINGS"),
        "Warning|4095|Delimiter '/' in position 2 in datetime value '04/03/24' at row 1 is deprecated. \
         Prefer the standard '-'. Note|1265|Data truncated for column 'price' at row 1 \
         Note|1265|Data truncated for column 'day' at row 2"
    );
}

#[test]
fn a_load_takes_ids_as_mysql_does() {
    let database = Database::new();
    let mut client = database.login("root");
    client.run("CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, v INT)");
    let mut sink = Probe { file: b"1\n2\n3\n4\n5\n", chunk: 4, ..Probe::default() };
    client.send("LOAD DATA LOCAL INFILE 'f' INTO TABLE t (v)", &mut sink).unwrap();
    assert_eq!(client.run("SELECT LAST_INSERT_ID()"), "1");
    assert_eq!(client.run("INSERT INTO t (v) VALUES (6); SELECT LAST_INSERT_ID()"), "8");
}
