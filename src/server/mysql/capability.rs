//! The features that a client and the server agree on at login.

/// A set of capability flags.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Capabilities(pub u32);

impl Capabilities {
    const LONG_PASSWORD: Self = Self(1);
    /// An UPDATE reports the rows that it matched, not those that it changed.
    pub const FOUND_ROWS: Self = Self(1 << 1);
    const LONG_FLAG: Self = Self(1 << 2);
    pub(super) const CONNECT_WITH_DB: Self = Self(1 << 3);
    pub(super) const ZLIB: Self = Self(1 << 5);
    /// The client sends files for LOAD DATA LOCAL.
    pub const LOCAL_FILES: Self = Self(1 << 7);
    pub(super) const PROTOCOL_41: Self = Self(1 << 9);
    pub(super) const TLS: Self = Self(1 << 11);
    const TRANSACTIONS: Self = Self(1 << 13);
    pub(super) const SECURE_CONNECTION: Self = Self(1 << 15);
    /// One query may hold several statements.
    pub const MULTI_STATEMENTS: Self = Self(1 << 16);
    const MULTI_RESULTS: Self = Self(1 << 17);
    const PREPARED_MULTI_RESULTS: Self = Self(1 << 18);
    pub(super) const PLUGIN_AUTH: Self = Self(1 << 19);
    const CONNECT_ATTRIBUTES: Self = Self(1 << 20);
    pub(super) const LONG_AUTH_DATA: Self = Self(1 << 21);
    pub(super) const DEPRECATE_EOF: Self = Self(1 << 24);
    pub(super) const ZSTD: Self = Self(1 << 26);
    pub(super) const QUERY_ATTRIBUTES: Self = Self(1 << 27);

    /// What the server offers, TLS aside.
    ///
    /// Session tracking is left out, since drivers that see it stop asking for the current
    /// database. MariaDB's extensions need `LONG_PASSWORD` cleared, which makes drivers speak
    /// MariaDB's dialect.
    pub(super) const OFFERED: Self = Self(
        Self::LONG_PASSWORD.0
            | Self::FOUND_ROWS.0
            | Self::LONG_FLAG.0
            | Self::CONNECT_WITH_DB.0
            | Self::ZLIB.0
            | Self::LOCAL_FILES.0
            | Self::PROTOCOL_41.0
            | Self::TRANSACTIONS.0
            | Self::SECURE_CONNECTION.0
            | Self::MULTI_STATEMENTS.0
            | Self::MULTI_RESULTS.0
            | Self::PREPARED_MULTI_RESULTS.0
            | Self::PLUGIN_AUTH.0
            | Self::CONNECT_ATTRIBUTES.0
            | Self::LONG_AUTH_DATA.0
            | Self::DEPRECATE_EOF.0
            | Self::ZSTD.0
            | Self::QUERY_ATTRIBUTES.0,
    );

    /// Whether `flag` is in the set.
    pub fn has(self, flag: Self) -> bool {
        self.0 & flag.0 != 0
    }
}
