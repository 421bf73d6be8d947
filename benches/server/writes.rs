//! Loading, committing, starting, and memory. Both servers sync every commit.

use std::fs::{self, File};

use crate::common::{Table, median};
use crate::driver::{latencies, served};
use crate::rivals::{self, Cpus, Rivals, figure};
use crate::support::{Login, run};
use crate::sysbench::{self, BASE, ROWS};

const LARGE: u32 = 10 * ROWS;

pub fn pairs(name: &'static str, title: &str) -> Table {
    Table::new(name, &[title, "numapool", "MariaDB", "Ratio"])
}

/// For figures of which less is better.
pub fn pair(table: &mut Table, title: &str, [ours, theirs]: [f64; 2]) {
    table.row(&[title.into(), figure(ours), figure(theirs), figure(theirs / ours)]);
}

pub fn medians(mut round: impl FnMut() -> [f64; 2]) -> [f64; 2] {
    let rounds: Vec<_> = (0..3).map(|_| round()).collect();
    [0, 1].map(|server| median(rounds.iter().map(|round| round[server])))
}

fn resident_mib(rivals: &Rivals) -> [f64; 2] {
    [&rivals.ours.process, &rivals.mariadb.process].map(|process| mib(process.memory("VmRSS")))
}

fn mib(bytes: u64) -> f64 {
    bytes as f64 / f64::from(1 << 20)
}

pub fn bulk_loads(others: &mut Rivals) {
    // Servers that have held nothing else, for the sake of the memory figure.
    let mut rivals = Rivals::start(others.all_cpus.clone());
    let mut table = pairs("server-load", "1 million rows");
    rivals.load(1, ROWS);
    pair(&mut table, "Resident memory, MiB", resident_mib(&rivals));
    pair(&mut table, "sysbench prepare, s", medians(|| rivals.load(1, ROWS)));

    let (dump, rows) = (rivals.ours.path("dump.sql"), rivals.ours.path("rows.tsv"));
    fs::write(&dump, run(rivals.mariadb.client("mariadb-dump").arg("sbtest"))).unwrap();
    fs::write(&rows, rivals.mariadb.sql("SELECT * FROM sbtest.sbtest1")).unwrap();
    let restore = |login: &Login| {
        login.sql("DROP TABLE sbtest.sbtest1");
        rivals.time(login.client("mariadb").arg("sbtest").stdin(File::open(&dump).unwrap()))
    };
    pair(&mut table, "Restoring a dump, s", medians(|| rivals.logins().map(restore)));
    let load_data = |login: &Login| {
        login.sql("TRUNCATE TABLE sbtest.sbtest1");
        let statement =
            format!("LOAD DATA LOCAL INFILE '{}' INTO TABLE sbtest.sbtest1", rows.display());
        rivals.time(login.client("mariadb").args(["--local-infile", "-e", &statement]))
    };
    pair(&mut table, "LOAD DATA, s", medians(|| rivals.logins().map(load_data)));
    drop(table);
    many_tables(&rivals);
}

/// What costs more with each table shows in a dump, which asks about every one.
fn many_tables(rivals: &Rivals) {
    let mut table = pairs("server-tables", "2,000 tables");
    let columns: String = (0..14).map(|column| format!("column_{column} VARCHAR(40), ")).collect();
    let create = |number| {
        format!(
            "CREATE TABLE table_{number} (id INT PRIMARY KEY, {columns} KEY (column_0));
             INSERT INTO table_{number} (id) VALUES (1), (2);\n"
        )
    };
    let script = rivals.ours.path("tables.sql");
    fs::write(&script, (0..2000).map(create).collect::<String>()).unwrap();
    let load = |login: &Login| {
        login.sql("DROP DATABASE IF EXISTS many; CREATE DATABASE many");
        rivals.time(login.client("mariadb").arg("many").stdin(File::open(&script).unwrap()))
    };
    pair(&mut table, "Creating and filling, s", medians(|| rivals.logins().map(load)));
    let dump = |login: &Login| {
        rivals.time(login.client("mariadb-dump").args(["--single-transaction", "many"]))
    };
    pair(&mut table, "Dumping, s", medians(|| rivals.logins().map(dump)));
}

/// The microseconds for each commit of one changed row, its index entry included.
pub fn commits(rivals: &Rivals, table: &mut Table) {
    let (rows, update) = (rivals.loaded.1, "UPDATE sbtest.sbtest1 SET k = k + 1 WHERE id = ?");
    for writers in [1, 16] {
        let clients = |login: &Login| {
            served(latencies(login, writers, update, |r| vec![r.u32(1..=rows).into()]))
        };
        let title = format!("Commit into {rows} rows by {writers}, us");
        pair(table, &title, rivals::medians(&rivals.measure(clients), 0).map(|rate| 1e6 / rate));
    }
}

pub fn large(rivals: &mut Rivals) {
    for login in rivals.logins() {
        login.sql("DROP DATABASE IF EXISTS shapes; DROP DATABASE IF EXISTS shop");
    }
    let mut table = pairs("server-large-writes", "10 million rows");
    pair(&mut table, "sysbench prepare, s", rivals.load(1, LARGE));
    pair(&mut table, "Resident memory, MiB", resident_mib(rivals));
    commits(rivals, &mut table);
    let start = rivals.restart_ours(Cpus::FirstTwo);
    table.row(&["Start on two CPUs, s".into(), figure(start), String::new(), String::new()]);
    let [peak, serving] = ["VmHWM", "VmRSS"].map(|name| rivals.ours.process.memory(name) as f64);
    table.row(&[
        "Its peak over the size when serving".into(),
        figure(peak / serving),
        String::new(),
        String::new(),
    ]);
    drop(table);

    rivals.restart_ours(Cpus::First);
    sysbench::compare(rivals, "server-large", "10 million rows", (1, LARGE), BASE);
}
