//! Column types, and values chosen to lie on their edges.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Family {
    Exact,
    Floating,
    Text,
    /// Text in which no two different values are equal.
    Bytes,
    Enum,
    Date,
    Time,
    Year,
}
use Family::*;

#[rustfmt::skip]
pub const STRINGS: &[&str] = &[
    "''", "' '", "'a'", "'A'", "'a '", "'a  '", "'á'", "'Ä'", "'ab'", "'aB '", "'abc'", "'abcdefghij'", "'abcdefghiK'", "'b'", "'ss'",
    "'é'", "'e'", "'Z'", "'10'", "'9'", "'-1.5'", "'a%'", "'a_b'", "'o''b'", "'a\t'", "'þa'", "'Þb'", "'ábcdefghij'", "'abcdefghé'", "'abcdefghþ'",
    "'ABCDEFGHIJk'", "'abcdefgh'", "'abcdefgh \t'",
];
#[rustfmt::skip]
pub const DATES: &[&str] = &["'1000-01-01'", "'1999-12-31'", "'2000-01-01'", "'2024-02-29'", "'9999-12-31'"];
#[rustfmt::skip]
pub const MOMENTS: &[&str] = &["'1999-12-31 23:59:59'", "'2000-01-01 00:00:00'", "'2024-02-29 12:00:00.250'", "'2024-02-29 12:00:00'"];
#[rustfmt::skip]
pub const NUMBERS: &[&str] = &[
    "0", "1", "-1", "2", "3", "7", "100", "127", "128", "-129", "1.5", "-0.5", "2.00", "0.25e0", "3e0", "2147483648",
    "9223372036854775807", "18446744073709551615", "99999999999999999999.5", "'2'", "'1.5'",
];
#[rustfmt::skip]
pub const PATTERNS: &[&str] = &[
    "'a%'", "'A_'", "'%b%'", "'_'", "'%'", "''", "'ab%j'", "'a\\%'", "'á%'", "'% '", "'a'", "'1%'", "'%AB%'", "'%aa%'", "'%he'", "'%E'",
    "'%c_e%'", "'%.5%'", "'_b%'", "'%%'", "'ABCDEFGHE%'", "'%\\_b'", "'%þ%'",
];

/// A column type, and values that it holds.
#[rustfmt::skip]
pub const TYPES: &[(&str, Family, &[&str])] = &[
    ("TINYINT", Exact, &["-128", "-1", "0", "1", "2", "3", "127"]),
    ("SMALLINT UNSIGNED", Exact, &["0", "1", "2", "100", "65535"]),
    ("INT", Exact, &["-2147483648", "-129", "-1", "0", "1", "2", "7", "100", "2147483647"]),
    ("INT UNSIGNED", Exact, &["0", "1", "3", "2147483648", "4294967295"]),
    ("BIGINT", Exact, &["-9223372036854775807", "-1", "0", "2", "128", "9223372036854775807"]),
    ("BIGINT UNSIGNED", Exact, &["0", "1", "7", "9223372036854775808", "18446744073709551615"]),
    ("DECIMAL(6,2)", Exact, &["-9999.99", "-0.50", "0", "0.25", "1.50", "2", "100", "9999.99"]),
    ("DECIMAL(25,4)", Exact, &["-99999999999999999999.5", "-1", "0", "0.0001", "1.5", "3", "99999999999999999999.5"]),
    ("FLOAT", Floating, &["-1024", "-0.5", "0", "0.25", "1.5", "3"]),
    ("DOUBLE", Floating, &["-4096.125", "-1", "0", "0.25", "2", "100", "2147483648"]),
    ("CHAR(12) COLLATE utf8mb4_general_ci", Text, STRINGS),
    ("VARCHAR(12) COLLATE utf8mb4_unicode_ci", Text, STRINGS),
    ("VARCHAR(12) COLLATE utf8mb3_general_ci", Text, STRINGS),
    ("VARCHAR(12) COLLATE utf8mb4_bin", Text, STRINGS),
    ("VARCHAR(12) COLLATE latin1_swedish_ci", Text, STRINGS),
    ("VARCHAR(12)", Text, STRINGS),
    ("TEXT", Text, STRINGS),
    ("VARBINARY(12)", Bytes, STRINGS),
    ("ENUM('b','a','ss','Z')", Enum, &["'a'", "'b'", "'ss'", "'Z'"]),
    ("DATE", Date, DATES),
    ("DATETIME(3)", Date, MOMENTS),
    ("TIMESTAMP(3)", Date, MOMENTS),
    ("TIME", Time, &["'-838:59:59'", "'-00:00:01'", "'00:00:00'", "'12:30:00'", "'100:00:00'"]),
    ("YEAR", Year, &["1901", "1999", "2000", "2155"]),
];
