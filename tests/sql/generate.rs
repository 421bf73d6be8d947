//! Random tables, rows and statements.

use fastrand::Rng;
use mysql::Value;

use crate::samples::Family::{self, *};
use crate::samples::{DATES, MOMENTS, NUMBERS, PATTERNS, STRINGS, TYPES};
use crate::wire;

const COMPARISONS: &[&str] = &["=", "=", "=", "<", "<=", ">", ">=", "<>", "<=>"];

struct Column {
    name: String,
    ty: &'static str,
    family: Family,
    values: &'static [&'static str],
    nullable: bool,
}

/// How much of two answers must agree.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Agreement {
    Sequence,
    Set,
    /// Which of several equal strings stands for them is the server's choice.
    Count,
}

/// A statement with a `?` for each of `literals`.
pub struct Statement {
    pub sql: String,
    literals: Vec<&'static str>,
    pub agreement: Agreement,
}

/// `sql` with one of `literals` for each `?`.
fn inline(sql: &str, literals: &[&str]) -> String {
    let parts = sql.split('?').zip(literals.iter().chain(&[""]));
    parts.flat_map(|(part, literal)| [part, literal]).collect()
}

impl Statement {
    pub fn text(&self) -> String {
        inline(&self.sql, &self.literals)
    }

    pub fn params(&self) -> Vec<Value> {
        self.literals.iter().map(|literal| wire::parameter(literal)).collect()
    }

    /// The parameters as drivers send them that know no other type than the string.
    pub fn string_params(&self) -> Vec<Value> {
        let string = |literal: &&str| match wire::parameter(literal) {
            Value::Int(_) | Value::UInt(_) | Value::Double(_) => (*literal).into(),
            other => other,
        };
        self.literals.iter().map(string).collect()
    }
}

/// A table `t` whose column `id` is unique, and statements on it.
pub struct Generator {
    rng: Rng,
    columns: Vec<Column>,
    /// The first column of each plain index.
    indexed: Vec<usize>,
    rows: usize,
    literals: Vec<&'static str>,
    /// Whether the other server is MySQL, and not MariaDB.
    pub for_mysql: bool,
}

/// Which rows an expression is computed for.
#[derive(Clone, Copy, PartialEq)]
enum Rows {
    /// The same under any plan. It may overflow, and both servers must then say so.
    Fixed,
    /// An index, a `LIMIT` or another test may spare it some, so it must not fail for any.
    ByPlan,
}

impl Generator {
    pub fn new(seed: u64, rows: usize) -> Self {
        let mut rng = Rng::with_seed(seed);
        let id = Column {
            name: "id".into(),
            ty: "INT",
            family: Exact,
            values: &["0", "1", "5", "17", "30", "2500", "100000"],
            nullable: false,
        };
        let others = (0..6).map(|number| {
            let (ty, family, values) = TYPES[rng.usize(..TYPES.len())];
            Column {
                name: format!("c{number}"),
                ty,
                family,
                values,
                nullable: number > 0 && rng.u8(..4) > 0,
            }
        });
        Self {
            columns: [id].into_iter().chain(others).collect(),
            rng,
            indexed: Vec::new(),
            rows,
            for_mysql: false,
            literals: Vec::new(),
        }
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn column(&mut self) -> usize {
        self.rng.usize(..self.columns.len())
    }

    fn column_of(&mut self, families: &[Family]) -> String {
        let fitting: Vec<usize> = (0..self.columns.len())
            .filter(|&at| families.contains(&self.columns[at].family))
            .collect();
        self.rng.choice(fitting).map_or("id".into(), |at| self.columns[at].name.clone())
    }

    fn several(
        &mut self,
        most: usize,
        separator: &str,
        mut item: impl FnMut(&mut Self) -> String,
    ) -> String {
        (0..self.rng.usize(1..=most)).map(|_| item(self)).collect::<Vec<_>>().join(separator)
    }

    fn key_part(&mut self, at: usize) -> String {
        let column = &self.columns[at];
        let is_prefix =
            column.ty == "TEXT" || (matches!(column.family, Text | Bytes) && self.rng.u8(..4) == 0);
        format!("{}{}", column.name, if is_prefix { "(2)" } else { "" })
    }

    /// The definition in which only `id` leads an index, and the whole one.
    pub fn create_table(&mut self) -> [String; 2] {
        let null = |column: &Column| if column.nullable { "NULL" } else { "NOT NULL" };
        let mut lines: Vec<String> = self
            .columns
            .iter()
            .map(|column| format!("{} {} {}", column.name, column.ty, null(column)))
            .collect();
        let [plain_key, key] = match self.rng.u8(..4) {
            0 => ["UNIQUE KEY (id)"; 2].map(String::from),
            1 => {
                let part = self.key_part(1);
                [format!("id, {part}"), format!("{part}, id")]
                    .map(|parts| format!("PRIMARY KEY ({parts}), UNIQUE KEY (id)"))
            }
            _ => ["PRIMARY KEY (id)"; 2].map(String::from),
        };
        let unindexed = format!("{}, {plain_key}", lines.join(", "));
        lines.push(key);
        for _ in 0..self.rng.usize(..5) {
            let (first, second) = (self.column(), self.column());
            let more = if first != second && self.rng.bool() {
                format!(", {}", self.key_part(second))
            } else {
                String::new()
            };
            self.indexed.push(first);
            lines.push(format!("KEY ({}{more})", self.key_part(first)));
        }
        [unindexed, lines.join(", ")].map(|body| format!("CREATE TABLE t ({body})"))
    }

    fn stored_value(&mut self, at: usize) -> &'static str {
        if self.columns[at].nullable && self.rng.u8(..6) == 0 {
            "NULL"
        } else {
            self.pick(self.columns[at].values)
        }
    }

    pub fn fill(&mut self) -> String {
        let mut ids: Vec<usize> = (0..self.rows).collect();
        self.rng.shuffle(&mut ids);
        let rows = ids.into_iter().map(|id| {
            let values: Vec<&str> =
                (1..self.columns.len()).map(|at| self.stored_value(at)).collect();
            format!("({id},{})", values.join(","))
        });
        format!("INSERT INTO t VALUES {}", rows.collect::<Vec<_>>().join(","))
    }

    fn bind(&mut self, literal: &'static str) -> String {
        self.literals.push(literal);
        "?".into()
    }

    /// A value to compare column `at` with: one of its own, or one of another type.
    fn probe(&mut self, at: usize) -> String {
        let literal = match (self.rng.u8(..20), self.columns[at].family) {
            (0, _) => "NULL",
            (1..8, Exact | Floating) => self.pick(NUMBERS),
            (1..4, Enum) => self.pick(STRINGS),
            (1..4, Date) => self.pick(&[DATES, MOMENTS].concat()),
            _ => self.pick(self.columns[at].values),
        };
        // The driver has no decimal type, so a decimal stays in the text.
        if literal.contains('.') && !literal.contains(['\'', 'e']) {
            literal.into()
        } else {
            self.bind(literal)
        }
    }

    /// An item of an `IN` list. With NULL, parameters or other types in one, MySQL disagrees with its own `=`.
    fn item(&mut self, at: usize) -> String {
        if self.for_mysql { self.pick(self.columns[at].values).into() } else { self.probe(at) }
    }

    fn type_of(&self, name: &str) -> &'static str {
        self.columns.iter().find(|column| column.name == name).unwrap().ty
    }

    /// A constant for arithmetic with `column`.
    fn operand(&mut self, column: &str) -> String {
        let literal = self.pick(&["2", "3", "-7", "0.37"]);
        // MariaDB types a parameter by its value alone. MySQL gives one 30 decimals beside a DECIMAL,
        // and reads a negative string as a decimal.
        let is_alike = !self.type_of(column).starts_with("DECIMAL") && literal != "-7";
        if literal != "0.37" && (self.for_mysql || is_alike) && self.rng.bool() {
            self.bind(literal)
        } else {
            literal.into()
        }
    }

    fn number(&mut self, rows: Rows) -> String {
        self.number_of(&[Exact, Floating], rows)
    }

    fn number_of(&mut self, families: &[Family], rows: Rows) -> String {
        let (column, other) = (self.column_of(families), self.column_of(families));
        let operator = self.pick(&["+", "-", "*", "%", "DIV"]);
        let is_allowed = |name: &str, operator: &str| {
            let ty = self.type_of(name);
            let may_overflow = ty.contains("BIGINT")
                || ty.contains("UNSIGNED")
                || (ty == "DECIMAL(25,4)" && operator == "DIV");
            rows == Rows::Fixed || operator == "%" || !may_overflow
        };
        let (alone, both) = (is_allowed(&column, operator), is_allowed(&other, operator));
        match self.rng.u8(..6) {
            0 => format!("COALESCE({column}, {})", self.pick(&["0", "-1", "1.50"])),
            1 if alone && both && !["%", "DIV"].contains(&operator) => {
                format!("({column} {operator} {other})")
            }
            1 | 2 if alone => format!("({column} {operator} {})", self.operand(&column)),
            _ => column,
        }
    }

    /// A whole `WHERE` that no index serves, and that may fail.
    fn failing_test(&mut self, in_write: bool) -> String {
        let (text, comparison) = (self.column_of(&[Text]), self.pick(COMPARISONS));
        // A write fails on a string that is no number. MariaDB lets it pass in WHERE, and MySQL in a TEXT column.
        let is_alike = !in_write || (self.for_mysql && self.type_of(&text) != "TEXT");
        if is_alike && self.rng.u8(..3) == 0 {
            return format!("{text} {comparison} {}", self.pick(&["0", "9", "10"]));
        }
        let (left, right) = (self.number(Rows::Fixed), self.number(Rows::Fixed));
        // MySQL compares an expression with itself without computing it.
        format!("{left} {comparison} {right}{}", if left == right { " + 0" } else { "" })
    }

    fn test(&mut self, in_write: bool) -> String {
        let at = self.column();
        let (name, family) = (self.columns[at].name.clone(), self.columns[at].family);
        let not = self.pick(&["", "", "", "NOT "]);
        let comparison = self.pick(COMPARISONS);
        match self.rng.u8(..14) {
            0 => format!("{name} IS {not}NULL"),
            1 | 2 => format!("{name} {not}BETWEEN {} AND {}", self.probe(at), self.probe(at)),
            12 => format!("{name} {not}IN ({})", self.several(60, ", ", |this| this.item(at))),
            3 | 4 => format!("{name} {not}IN ({})", self.several(4, ", ", |this| this.item(at))),
            5 | 6 if matches!(family, Text | Bytes) => {
                let pattern = self.pick(PATTERNS);
                format!("{name} {not}LIKE {}", self.bind(pattern))
            }
            7 => {
                format!("{} {comparison} {}", self.number(Rows::ByPlan), self.number(Rows::ByPlan))
            }
            // In a list of rows, MariaDB does not convert a string to latin1.
            8 if !self.columns[at].ty.contains("latin1") => format!(
                "({name}, id) {not}IN ({})",
                self.several(3, ", ", |this| format!("({}, {})", this.item(at), this.item(0)))
            ),
            9 if family == Text && !in_write => {
                format!("{name} {comparison} {}", self.pick(&["0", "9", "10"]))
            }
            11 => format!(
                "{} {comparison} {}",
                self.number(Rows::ByPlan),
                self.pick(&["0", "1", "6"])
            ),
            10 => format!("{} {comparison} {name}", self.probe(at)),
            _ => format!("{name} {comparison} {}", self.probe(at)),
        }
    }

    fn condition(&mut self, depth: u8, in_write: bool) -> String {
        match self.rng.u8(..10) {
            0..3 if depth > 0 => {
                format!(
                    "({} AND {})",
                    self.condition(depth - 1, in_write),
                    self.condition(depth - 1, in_write)
                )
            }
            3..5 if depth > 0 => {
                format!(
                    "({} OR {})",
                    self.condition(depth - 1, in_write),
                    self.condition(depth - 1, in_write)
                )
            }
            5 if depth > 0 => format!("(NOT ({}))", self.condition(depth - 1, in_write)),
            _ => self.test(in_write),
        }
    }

    fn from(&mut self) -> String {
        match (self.rng.u8(..12), self.rng.choice(self.indexed.clone())) {
            (0 | 1, _) => "FROM t".into(),
            // Few enough rows that the two indexes are merged.
            (2, Some(at)) => {
                let (name, comparison) =
                    (self.columns[at].name.clone(), self.pick(&["=", "=", "<"]));
                format!(
                    "FROM t WHERE {name} {comparison} {} OR id IN ({})",
                    self.probe(at),
                    self.several(3, ", ", |this| this.item(0))
                )
            }
            _ => format!("FROM t WHERE {}", self.condition(2, false)),
        }
    }

    fn aggregate(&mut self) -> String {
        let any = self.column();
        let distinct = self.pick(&["", "", "", "DISTINCT "]);
        match self.rng.u8(..9) {
            0 => "COUNT(*)".into(),
            6 => format!(
                "COUNT(DISTINCT {}, {})",
                self.column_of(&[Text, Exact]),
                self.columns[any].name
            ),
            7 | 8 => {
                let call = self.pick(&[
                    "SUM(",
                    "AVG(",
                    "MIN(",
                    "MAX(",
                    "COUNT(",
                    "COUNT(DISTINCT ",
                    "SUM(DISTINCT ",
                ]);
                let earlier = self.literals.len();
                let mut argument = self.number_of(&[Exact], Rows::Fixed);
                // Of a decimal parameter's 30 digits, MySQL's AVG computes 9 or all, depending on the plan.
                if call == "AVG(" {
                    argument = inline(&argument, &self.literals.split_off(earlier));
                }
                format!("{call}{argument})")
            }
            1 => format!("COUNT({distinct}{})", self.columns[any].name),
            2 | 3 => format!(
                "{}({distinct}{})",
                self.pick(&["SUM", "AVG"]),
                self.column_of(&[Exact, Floating])
            ),
            _ => format!(
                "{}({})",
                self.pick(&["MIN", "MAX"]),
                self.column_of(&[Exact, Floating, Bytes, Date, Time, Year])
            ),
        }
    }

    fn order_and_limit(&mut self) -> String {
        let direction = self.pick(&["", " DESC"]);
        let keys: String = (0..self.rng.usize(..3))
            .map(|_| {
                let at = self.column();
                let key = match self.rng.u8(..5) {
                    0 => self.number_of(&[Exact], Rows::ByPlan),
                    _ => self.columns[at].name.clone(),
                };
                format!("{key}{}, ", self.pick(&[direction, direction, ""]))
            })
            .collect();
        format!(
            "ORDER BY {keys}id{direction} {}",
            self.pick(&["", "LIMIT 1", "LIMIT 7", "LIMIT 300"])
        )
    }

    fn statement(&mut self, sql: String, agreement: Agreement) -> Statement {
        Statement { sql, literals: std::mem::take(&mut self.literals), agreement }
    }

    /// Whether `sql` is one of the cases in which the other server is wrong, or MariaDB is not MySQL.
    fn is_disputed(&self, sql: &str) -> bool {
        let after = |start: &str| sql.split(start).skip(1).collect::<Vec<_>>();
        if self.for_mysql {
            // Beside a DISTINCT aggregate, MySQL splits or mixes the group of a TIME that is NULL.
            let is_grouped = |column: &Column| after("GROUP BY").concat().contains(&column.name);
            let groups_time =
                self.columns.iter().any(|column| column.family == Time && is_grouped(column));
            return groups_time && sql.contains("(DISTINCT");
        }
        // MariaDB clips the average of a DIV to too few digits.
        let averages_quotient =
            after("AVG(").iter().any(|call| call.split(')').next().unwrap().contains("DIV"));
        // A DIV of decimals that overflows in a write is error 1292 in MySQL, and 1690 in MariaDB.
        let divides_decimal = after("DELETE").concat().contains("DIV");
        // A remainder of -0.00 is below zero in MariaDB.
        let has_negative_zero = self.columns.iter().any(|column| {
            column.ty == "DECIMAL(6,2)" && sql.contains(&format!("({} % 0.37) ", column.name))
        });
        averages_quotient || divides_decimal || has_negative_zero
    }

    fn undisputed(&mut self, make: fn(&mut Self) -> Statement) -> Statement {
        loop {
            let statement = make(self);
            if !self.is_disputed(&statement.sql) {
                return statement;
            }
        }
    }

    pub fn read(&mut self) -> Statement {
        self.undisputed(Self::any_read)
    }

    pub fn write(&mut self) -> Statement {
        self.undisputed(Self::any_write)
    }

    fn any_read(&mut self) -> Statement {
        let at = self.column();
        let (name, is_text) = (self.columns[at].name.clone(), self.columns[at].family == Text);
        let (sql, agreement) = match self.rng.u8(..13) {
            12 => (format!("SELECT id FROM t WHERE {}", self.failing_test(false)), Agreement::Set),
            0 => (format!("SELECT * {}", self.from()), Agreement::Set),
            1 => (format!("SELECT id, {name} {}", self.from()), Agreement::Set),
            2 => {
                let quotient = format!(
                    "{} / {}",
                    self.column_of(&[Exact, Floating]),
                    self.column_of(&[Exact])
                );
                (
                    format!("SELECT id, {}, {quotient} {}", self.number(Rows::Fixed), self.from()),
                    Agreement::Set,
                )
            }
            3 | 4 => {
                let computed = if self.rng.u8(..4) == 0 {
                    self.number_of(&[Exact], Rows::ByPlan)
                } else {
                    "id".into()
                };
                let sql = format!(
                    "SELECT id, {name}, {computed} {} {}",
                    self.from(),
                    self.order_and_limit()
                );
                let offset = if sql.ends_with(' ') {
                    ""
                } else {
                    self.pick(&["", " OFFSET 3", " OFFSET 2100"])
                };
                (sql + offset, Agreement::Sequence)
            }
            5 | 6 => (
                format!("SELECT {} {}", self.several(3, ", ", Self::aggregate), self.from()),
                Agreement::Sequence,
            ),
            7 => (
                format!("SELECT DISTINCT {name} {}", self.from()),
                if is_text { Agreement::Count } else { Agreement::Set },
            ),
            8 => {
                let [first, second] =
                    [(); 2].map(|()| self.column_of(&[Exact, Floating, Bytes, Enum, Date]));
                let (from, limit) = (self.from(), self.pick(&["", "LIMIT 5", "LIMIT 290"]));
                let sql =
                    format!("SELECT DISTINCT {first}, {second} {from} ORDER BY 2 DESC, 1 {limit}");
                (sql, Agreement::Sequence)
            }
            9 => {
                let (key, aggregate) = (self.number_of(&[Exact], Rows::Fixed), self.aggregate());
                (format!("SELECT {key}, {aggregate} {} GROUP BY 1", self.from()), Agreement::Set)
            }
            _ => {
                let (shown, other) = (if is_text { "MIN(id)" } else { &name }, self.column());
                let second = if other != at && self.rng.bool() {
                    format!(", {}", self.columns[other].name)
                } else {
                    String::new()
                };
                let (aggregates, from) = (self.several(2, ", ", Self::aggregate), self.from());
                let (having, limit) =
                    (self.pick(&["", "HAVING COUNT(*) > 1"]), self.pick(&["", "LIMIT 3"]));
                (
                    format!(
                        "SELECT {shown}, {aggregates} {from} GROUP BY {name}{second} {having} ORDER BY MAX(id) {limit}"
                    ),
                    Agreement::Sequence,
                )
            }
        };
        self.statement(sql, agreement)
    }

    fn any_write(&mut self) -> Statement {
        let at = self.rng.usize(1..self.columns.len());
        let name = self.columns[at].name.clone();
        let row = |this: &mut Self| {
            let id = this.rng.usize(..this.rows + 10);
            let values =
                (1..this.columns.len()).map(|at| this.stored_value(at)).collect::<Vec<_>>();
            let values: Vec<String> = values
                .into_iter()
                .map(|value| if value.contains('.') { value.into() } else { this.bind(value) })
                .collect();
            format!("({id}, {})", values.join(", "))
        };
        let is_exact = self.columns[at].family == Exact;
        let sql = match self.rng.u8(..11) {
            7 => format!("DELETE FROM t WHERE {}", self.failing_test(true)),
            8 | 9 if is_exact => format!(
                "UPDATE t SET {name} = {name} {} {} WHERE {} ORDER BY id",
                self.pick(&["+", "-", "*"]),
                self.operand(&name),
                self.condition(1, true)
            ),
            10 if is_exact => format!(
                "INSERT INTO t VALUES {} ON DUPLICATE KEY UPDATE {name} = {name} - {}",
                row(self),
                self.operand(&name)
            ),
            0 => format!("INSERT INTO t VALUES {}", self.several(2, ", ", row)),
            1 => format!("INSERT IGNORE INTO t VALUES {}", self.several(3, ", ", row)),
            2 => format!("REPLACE INTO t VALUES {}", row(self)),
            3 => format!(
                "INSERT INTO t VALUES {} ON DUPLICATE KEY UPDATE {name} = VALUES({name})",
                self.several(3, ", ", row)
            ),
            4 => format!(
                "DELETE FROM t WHERE {} {}",
                self.condition(1, true),
                self.order_and_limit()
            ),
            _ => format!(
                "UPDATE t SET {name} = {} WHERE {} {}",
                self.stored_value(at),
                self.condition(1, true),
                self.order_and_limit()
            ),
        };
        self.statement(sql, Agreement::Sequence)
    }
}
