//! System and user variables. A setting that would change a result is either honoured or refused.

use std::collections::BTreeMap;
use std::time::Duration;

use super::listing::text;
use super::review::ZeroDates;
use crate::sql::engine::SERVER_VERSION;
use crate::sql::error::{Result, SqlError};
use crate::sql::exec::emit::Results;
use crate::sql::limits::Limits;
use crate::sql::plan::bind::Scope;
use crate::store::{Collation, OwnedValue, Value};

/// The most bytes in a session's variables.
const MAX_BYTES: usize = 16 << 20;
const BYTES_PER_VARIABLE: usize = 1024;
const MAX_LOCK_WAIT_SECONDS: u64 = 1 << 30;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Rule {
    ReadOnly,
    /// May be set only to the value that it has.
    Fixed,
    /// Steers something that numapool does not have, so any value is right.
    Inert,
    Honoured,
}
use Rule::{Fixed, Honoured, Inert, ReadOnly};

const DEFAULT_SQL_MODE: &str = "ONLY_FULL_GROUP_BY,STRICT_TRANS_TABLES,NO_ZERO_IN_DATE,NO_ZERO_DATE,ERROR_FOR_DIVISION_BY_ZERO,NO_ENGINE_SUBSTITUTION";

/// Modes that are honoured, or whose absence only turns an error into a guess, in the order that MySQL lists them.
#[rustfmt::skip]
const SQL_MODES: [&str; 15] = [
    "PIPES_AS_CONCAT", "ANSI_QUOTES", "IGNORE_SPACE", "ONLY_FULL_GROUP_BY", "NO_DIR_IN_CREATE", "NO_AUTO_VALUE_ON_ZERO",
    "NO_BACKSLASH_ESCAPES", "STRICT_TRANS_TABLES", "STRICT_ALL_TABLES", "NO_ZERO_IN_DATE", "NO_ZERO_DATE",
    "ERROR_FOR_DIVISION_BY_ZERO", "TRADITIONAL", "NO_AUTO_CREATE_USER", "NO_ENGINE_SUBSTITUTION",
];

/// The modes that `TRADITIONAL` brings with it.
#[rustfmt::skip]
const TRADITIONAL: [&str; 6] = [
    "STRICT_TRANS_TABLES", "STRICT_ALL_TABLES", "NO_ZERO_IN_DATE", "NO_ZERO_DATE", "ERROR_FOR_DIVISION_BY_ZERO",
    "NO_ENGINE_SUBSTITUTION",
];

/// Each variable and its default. `ON` and `OFF` mark a boolean; an empty default may be filled from the limits.
#[rustfmt::skip]
const VARIABLES: &[(&str, &str, Rule)] = &[
    ("auto_increment_increment", "1", Fixed),
    ("auto_increment_offset", "1", Fixed),
    ("autocommit", "ON", Honoured),
    ("character_set_client", "utf8mb4", Honoured),
    ("character_set_connection", "utf8mb4", Honoured),
    ("character_set_database", "utf8mb4", Fixed),
    ("character_set_results", "utf8mb4", Honoured),
    ("character_set_server", "utf8mb4", Fixed),
    ("character_set_system", "utf8mb3", ReadOnly),
    ("collation_connection", "utf8mb4_0900_ai_ci", Honoured),
    ("collation_database", "utf8mb4_0900_ai_ci", Fixed),
    ("collation_server", "utf8mb4_0900_ai_ci", Fixed),
    ("default_storage_engine", "InnoDB", Fixed),
    ("div_precision_increment", "4", Fixed),
    ("explicit_defaults_for_timestamp", "ON", Fixed),
    ("foreign_key_checks", "ON", Honoured),
    ("gtid_mode", "OFF", ReadOnly),
    ("information_schema_stats_expiry", "0", Inert),
    ("init_connect", "", ReadOnly),
    ("innodb_lock_wait_timeout", "", Honoured),
    ("innodb_stats_auto_recalc", "ON", ReadOnly),
    ("interactive_timeout", "31536000", Inert),
    ("license", env!("CARGO_PKG_LICENSE"), ReadOnly),
    ("local_infile", "ON", ReadOnly),
    ("lower_case_table_names", "0", ReadOnly),
    ("max_allowed_packet", "", ReadOnly),
    ("max_execution_time", "", Honoured),
    ("net_buffer_length", "16384", ReadOnly),
    ("net_read_timeout", "30", Inert),
    ("net_write_timeout", "60", Inert),
    ("optimizer_switch", "", Inert),
    ("performance_schema", "OFF", ReadOnly),
    ("read_only", "OFF", ReadOnly),
    ("session_track_schema", "OFF", Inert),
    ("session_track_system_variables", "", Inert),
    ("socket", "", ReadOnly),
    ("sql_auto_is_null", "OFF", Fixed),
    ("sql_log_bin", "ON", Inert),
    ("sql_mode", DEFAULT_SQL_MODE, Honoured),
    ("sql_notes", "ON", Honoured),
    ("sql_quote_show_create", "ON", Fixed),
    ("sql_safe_updates", "OFF", Fixed),
    ("sql_select_limit", "18446744073709551615", Honoured),
    ("system_time_zone", "UTC", ReadOnly),
    ("terminology_use_previous", "NONE", Inert),
    ("time_zone", "SYSTEM", Honoured),
    ("transaction_isolation", "REPEATABLE-READ", Honoured),
    ("transaction_read_only", "OFF", Honoured),
    ("unique_checks", "ON", Inert),
    ("version", SERVER_VERSION, ReadOnly),
    ("version_comment", "numapool", ReadOnly),
    ("wait_timeout", "31536000", Inert),
];

#[derive(Clone, Debug)]
pub struct Variables {
    pub scope: Scope,
    pub results: Results,
    /// What text columns are said to be in. A driver may know only the collation that it asked for.
    pub results_collation: Option<Collation>,
    pub autocommit: bool,
    pub foreign_key_checks: bool,
    pub read_only: bool,
    pub read_committed: bool,
    pub keeps_zero_ids: bool,
    pub zero_dates: ZeroDates,
    pub keeps_notes: bool,
    pub select_limit: u64,
    /// `None` follows the server's limits.
    pub lock_wait_timeout: Option<Duration>,
    pub max_execution_time: Option<Duration>,
    /// Every variable that was set: system ones by their name, and user ones with `@` before it.
    values: BTreeMap<String, OwnedValue>,
    /// Of the string that each user variable held last.
    collations: BTreeMap<String, Collation>,
}

impl Default for Variables {
    fn default() -> Self {
        Self {
            scope: Scope::default(),
            results: Results::default(),
            results_collation: Some(Collation::default()),
            autocommit: true,
            foreign_key_checks: true,
            read_only: false,
            read_committed: false,
            keeps_zero_ids: false,
            zero_dates: ZeroDates::default(),
            keeps_notes: true,
            select_limit: u64::MAX,
            lock_wait_timeout: None,
            max_execution_time: None,
            values: BTreeMap::new(),
            collations: BTreeMap::new(),
        }
    }
}

fn definition(name: &str) -> Result<(&'static str, &'static str, Rule)> {
    let name = name.to_ascii_lowercase();
    let modern =
        name.strip_prefix("tx_").map_or_else(|| name.clone(), |rest| format!("transaction_{rest}"));
    let found = VARIABLES.iter().find(|(known, ..)| *known == modern);
    found
        .copied()
        .ok_or_else(|| SqlError::general(1193, format!("Unknown system variable '{name}'")))
}

fn is_boolean(default: &str) -> bool {
    matches!(default, "ON" | "OFF")
}

/// A number or a boolean as a number, and anything else as text.
fn typed(value: &str) -> OwnedValue {
    match value.to_ascii_uppercase().as_str() {
        "ON" => Value::Int(1).into(),
        "OFF" => Value::Int(0).into(),
        _ => value
            .parse()
            .map(Value::Int)
            .or_else(|_| value.parse().map(Value::UInt))
            .map_or_else(|_| text(value), OwnedValue::from),
    }
}

/// The value of a system variable in a new session.
pub fn global(name: &str, limits: &Limits) -> Result<OwnedValue> {
    let (name, default, _) = definition(name)?;
    Ok(match name {
        "gtid_mode" => text(default),
        "max_allowed_packet" => Value::Int(limits.max_sql_bytes as i64).into(),
        "innodb_lock_wait_timeout" => Value::Int(limits.lock_wait_timeout.as_secs() as i64).into(),
        "max_execution_time" => {
            Value::Int(limits.max_execution_time.unwrap_or_default().as_millis() as i64).into()
        }
        _ => typed(default),
    })
}

/// Each system variable as `SHOW VARIABLES` prints it, given the `value` of each name.
pub fn list(value: impl Fn(&str) -> Result<OwnedValue>) -> Result<Vec<Vec<OwnedValue>>> {
    let row = |&(name, default, _): &(&str, &str, Rule)| {
        let shown = match value(name)?.as_value() {
            Value::Int(on) if is_boolean(default) => text(if on == 0 { "OFF" } else { "ON" }),
            Value::Null => text(""),
            other => text(&other.to_string()),
        };
        Ok(vec![text(name), shown])
    };
    VARIABLES.iter().map(row).collect()
}

impl Variables {
    pub fn get(&self, name: &str, limits: &Limits) -> Result<OwnedValue> {
        self.values.get(definition(name)?.0).cloned().map_or_else(|| global(name, limits), Ok)
    }

    /// `name` includes its `@`.
    pub fn user(&self, name: &str) -> OwnedValue {
        self.values.get(&name.to_lowercase()).cloned().unwrap_or_default()
    }

    pub fn user_collation(&self, name: &str) -> Option<Collation> {
        self.collations.get(&name.to_lowercase()).copied()
    }

    pub fn set_user(
        &mut self,
        name: &str,
        value: OwnedValue,
        collation: Option<Collation>,
    ) -> Result<()> {
        let name = name.to_lowercase();
        self.collations.extend(collation.map(|collation| (name.clone(), collation)));
        self.store(name, value)
    }

    /// About how many bytes the values take.
    pub fn memory(&self) -> usize {
        let sizes = self
            .values
            .iter()
            .map(|(name, value)| BYTES_PER_VARIABLE + name.len() + value.as_value().string_len());
        sizes.sum()
    }

    fn store(&mut self, name: String, value: OwnedValue) -> Result<()> {
        self.values.insert(name, value);
        if self.memory() > MAX_BYTES {
            Err(SqlError::unsupported(format_args!("more than {MAX_BYTES} bytes of variables")))
        } else {
            Ok(())
        }
    }

    pub fn set_names(&mut self, collation: Collation) {
        self.set_connection(collation);
        self.scope.dialect.latin1 = collation.charset() == "latin1";
        self.set_results(Some(collation));
        for name in ["character_set_client", "character_set_results"] {
            self.values.insert(name.into(), text(collation.charset()));
        }
    }

    fn set_results(&mut self, collation: Option<Collation>) {
        self.results = collation.map_or(Results::Unconverted, Results::of);
        self.results_collation = collation.filter(|_| self.results != Results::Unconverted);
    }

    fn set_connection(&mut self, collation: Collation) {
        self.scope.collation = collation;
        self.values.insert("character_set_connection".into(), text(collation.charset()));
        self.values.insert("collation_connection".into(), text(collation.name()));
    }

    pub fn was_set(&self, name: &str) -> bool {
        self.values.contains_key(name)
    }

    pub fn set(&mut self, name: &str, value: Value<'_>) -> Result<()> {
        let (name, default, rule) = definition(name)?;
        let given = value.to_string();
        let wrong = || {
            SqlError::invalid(
                1231,
                format!("Variable '{name}' can't be set to the value of '{given}'"),
            )
        };
        let number = || typed(&given).as_value().to_string().parse::<u64>().map_err(|_| wrong());
        let mut shown =
            if is_boolean(default) && number()? > 1 { return Err(wrong()) } else { typed(&given) };
        let unsupported = || Err(SqlError::unsupported(format_args!("{name} = '{given}'")));
        match (name, rule) {
            (_, ReadOnly) => {
                return Err(SqlError::general(
                    1238,
                    format!("Variable '{name}' is a read only variable"),
                ));
            }
            (_, Fixed) if shown != typed(default) && !given.eq_ignore_ascii_case(default) => {
                return unsupported();
            }
            (_, Fixed | Inert) => {}
            ("autocommit", _) => self.autocommit = number()? == 1,
            ("foreign_key_checks", _) => self.foreign_key_checks = number()? == 1,
            ("transaction_read_only", _) => self.read_only = number()? == 1,
            ("sql_notes", _) => self.keeps_notes = number()? == 1,
            ("sql_select_limit", _) => self.select_limit = number()?,
            ("innodb_lock_wait_timeout", _) => {
                let seconds = number()?.clamp(1, MAX_LOCK_WAIT_SECONDS);
                (self.lock_wait_timeout, shown) =
                    (Some(Duration::from_secs(seconds)), Value::UInt(seconds).into());
            }
            ("max_execution_time", _) => {
                self.max_execution_time = Some(Duration::from_millis(number()?))
            }
            ("character_set_client", _) => {
                let charset = Collation::of_charset(&given)?.charset();
                (self.scope.dialect.latin1, shown) = (charset == "latin1", text(charset));
            }
            ("character_set_results", _) if value.is_null() => {
                self.set_results(None);
                shown = OwnedValue::default();
            }
            ("character_set_results", _) => {
                let collation = Collation::of_charset(&given)?;
                self.set_results(Some(collation));
                shown = text(collation.charset());
            }
            ("character_set_connection", _) => {
                self.set_connection(Collation::of_charset(&given)?);
                return Ok(());
            }
            ("collation_connection", _) => {
                self.set_connection(Collation::named(&given)?);
                return Ok(());
            }
            ("sql_mode", _) => shown = text(&self.set_sql_mode(&given)?),
            ("time_zone", _)
                if ["SYSTEM", "UTC", "+00:00", "-00:00", "+0:00"]
                    .contains(&given.to_ascii_uppercase().as_str()) => {}
            ("transaction_isolation", _) => {
                self.read_committed = is_read_committed(&given)?;
                shown = text(&given.to_ascii_uppercase());
            }
            _ => return unsupported(),
        }
        self.store(name.into(), shown)
    }

    /// Returns the modes as MySQL lists them.
    fn set_sql_mode(&mut self, modes: &str) -> Result<String> {
        let modes = modes.to_ascii_uppercase();
        let modes: Vec<&str> =
            modes.split(',').map(str::trim).filter(|mode| !mode.is_empty()).collect();
        if let Some(unknown) = modes.iter().find(|mode| !SQL_MODES.contains(mode)) {
            return Err(SqlError::unsupported(format_args!("the sql_mode {unknown}")));
        }
        let has = |mode: &str| {
            modes.contains(&mode) || modes.contains(&"TRADITIONAL") && TRADITIONAL.contains(&mode)
        };
        self.scope.dialect.ansi_quotes = has("ANSI_QUOTES");
        self.scope.dialect.pipes_as_concat = has("PIPES_AS_CONCAT");
        self.scope.dialect.no_backslash_escapes = has("NO_BACKSLASH_ESCAPES");
        self.keeps_zero_ids = has("NO_AUTO_VALUE_ON_ZERO");
        self.zero_dates =
            ZeroDates { whole: !has("NO_ZERO_DATE"), partial: !has("NO_ZERO_IN_DATE") };
        Ok(SQL_MODES.into_iter().filter(|mode| has(mode)).collect::<Vec<_>>().join(","))
    }
}

/// Whether `level`, spelled as in `@@transaction_isolation`, takes a new snapshot for each statement.
pub fn is_read_committed(level: &str) -> Result<bool> {
    match level.to_ascii_uppercase().as_str() {
        "READ-COMMITTED" => Ok(true),
        "REPEATABLE-READ" => Ok(false),
        other => Err(SqlError::unsupported(format_args!("the isolation level {other}"))),
    }
}
