//! Splits SQL into tokens by MySQL's rules, without allocating.

use memchr::{memchr, memchr2, memmem};

use crate::sql::error::{Result, SqlError};

/// A `/*!NNNNN ... */` comment is code when its number is at most this.
const VERSION: u32 = 80040;

/// The session settings that change how text is read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Dialect {
    pub no_backslash_escapes: bool,
    pub ansi_quotes: bool,
    pub pipes_as_concat: bool,
    pub latin1: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A keyword or a bare name.
    Word,
    /// A name that cannot be a keyword, since it is quoted or follows a period.
    Name,
    Integer,
    Decimal,
    Float,
    Text,
    /// A string after `_binary`. After any introducer, hexadecimal digits are a string and never a number.
    Bytes,
    Hex,
    Parameter,
    /// `@name` or `@@name`.
    Variable,
    Symbol,
    /// A semicolon, or the end of the text.
    End,
}

impl Kind {
    #[inline]
    pub fn is_literal(self) -> bool {
        matches!(
            self,
            Self::Integer | Self::Decimal | Self::Float | Self::Text | Self::Bytes | Self::Hex
        )
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub kind: Kind,
    /// The token as written, with its quotes but without an introducer.
    pub text: &'a [u8],
    pub start: usize,
    pub end: usize,
}

impl Token<'_> {
    /// Whether this is the keyword or symbol `word`.
    #[inline]
    pub fn is(&self, word: &str) -> bool {
        matches!(self.kind, Kind::Word | Kind::Symbol)
            && self.text.eq_ignore_ascii_case(word.as_bytes())
    }

    pub fn is_any(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.is(word))
    }

    pub fn upper(&self) -> String {
        crate::sql::error::excerpt(self.text).to_ascii_uppercase()
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Lexer<'a> {
    pub sql: &'a [u8],
    pub dialect: Dialect,
    at: usize,
    in_version_comment: bool,
}

/// 0xFF is left out: no UTF-8 name holds it, and it marks a lifted literal in a shape.
static WORD_BYTES: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0u8;
    while byte < 0xFF {
        table[byte as usize] =
            byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$' || byte >= 0x80;
        byte += 1;
    }
    table
};

fn is_word_byte(byte: u8) -> bool {
    WORD_BYTES[usize::from(byte)]
}

impl<'a> Lexer<'a> {
    pub fn new(sql: &'a [u8], dialect: Dialect) -> Self {
        Self { sql, dialect, at: 0, in_version_comment: false }
    }

    /// After an [`Kind::End`] token: the statements that follow, or nothing if only comments do.
    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        let mut ahead = *self;
        while ahead.at < self.sql.len() {
            if !ahead.next().is_ok_and(|token| token.kind == Kind::End) {
                return &self.sql[self.at..];
            }
        }
        &[]
    }

    #[inline(always)]
    pub fn next(&mut self) -> Result<Token<'a>> {
        loop {
            let start = self.at;
            let Some(&byte) = self.sql.get(start) else {
                return if self.in_version_comment {
                    Err(self.error(start))
                } else {
                    Ok(self.token(Kind::End, start))
                };
            };
            self.at += 1;
            let kind = match byte {
                b' ' | b'\t'..=b'\r' => continue,
                b',' | b'(' | b')' | b'=' => Kind::Symbol,
                b'0'..=b'9' => self.number(start),
                b'\'' => self.quoted(byte, Kind::Text)?,
                b'_' | b'x' | b'X' | b'n' | b'N' | b'b' | b'B' => {
                    return self.word_or_prefixed_string(start);
                }
                0xEF if start == 0 && self.sql.starts_with("\u{FEFF}".as_bytes()) => {
                    self.at = 3;
                    continue;
                }
                _ if is_word_byte(byte) => self.word(start),
                _ => match self.punctuation(byte, start)? {
                    Some(kind) => kind,
                    None => continue,
                },
            };
            return Ok(self.token(kind, start));
        }
    }

    /// A token that starts with punctuation, or `None` for a comment.
    fn punctuation(&mut self, byte: u8, start: usize) -> Result<Option<Kind>> {
        let follows_name =
            start > 0 && (is_word_byte(self.sql[start - 1]) || self.sql[start - 1] == b'`');
        Ok(Some(match (byte, self.peek(0)) {
            (b';', _) if !self.in_version_comment => Kind::End,
            (b'?', _) => Kind::Parameter,
            (b'"', _) if !self.dialect.ansi_quotes => self.quoted(byte, Kind::Text)?,
            (b'`' | b'"', _) => self.quoted(byte, Kind::Name)?,
            (b'.', b'0'..=b'9') if !follows_name => self.number(start),
            (b'@', _) => {
                self.skip(|byte| is_word_byte(byte) || byte == b'@' || byte == b'.');
                Kind::Variable
            }
            (b'#', _) | (b'-', b'-') if byte == b'#' || self.peek(1) <= b' ' => {
                self.at = memchr(b'\n', &self.sql[start..])
                    .map_or(self.sql.len(), |length| start + length);
                return Ok(None);
            }
            (b'/', b'*') => return self.comment(start).map(|()| None),
            (b'*', b'/') if self.in_version_comment => {
                self.at += 1;
                self.in_version_comment = false;
                return Ok(None);
            }
            _ => {
                const LONG: [&str; 12] =
                    ["<=>", "->>", "<=", ">=", "<>", "!=", ":=", "||", "&&", "<<", ">>", "->"];
                let long =
                    LONG.iter().find(|symbol| self.sql[start..].starts_with(symbol.as_bytes()));
                self.at = start + long.map_or(1, |symbol| symbol.len());
                Kind::Symbol
            }
        }))
    }

    fn comment(&mut self, start: usize) -> Result<()> {
        self.at += 1;
        if self.peek(0) == b'!' {
            let digits =
                self.sql[self.at + 1..].iter().take(6).take_while(|byte| byte.is_ascii_digit());
            let (count, version) = digits
                .fold((0, 0), |(count, n), digit| (count + 1, n * 10 + u32::from(digit - b'0')));
            if count < 5 || version <= VERSION {
                self.at += 1 + if count < 5 { 0 } else { count };
                self.in_version_comment = true;
                return Ok(());
            }
        }
        let length = memmem::find(&self.sql[self.at..], b"*/").ok_or_else(|| self.error(start))?;
        if self.peek(0) == b'+' {
            // Other hints only steer a planner, but these two change what a statement does.
            let hints = self.sql[self.at..self.at + length].to_ascii_uppercase();
            for hint in ["MAX_EXECUTION_TIME", "SET_VAR"] {
                if memmem::find(&hints, hint.as_bytes()).is_some() {
                    return Err(SqlError::unsupported(format_args!("the {hint} hint; use SET")));
                }
            }
        }
        self.at += length + 2;
        Ok(())
    }

    #[inline]
    fn word(&mut self, start: usize) -> Kind {
        self.skip(is_word_byte);
        if start > 0 && self.sql[start - 1] == b'.' { Kind::Name } else { Kind::Word }
    }

    fn word_or_prefixed_string(&mut self, start: usize) -> Result<Token<'a>> {
        let kind = self.word(start);
        let word = self.token(kind, start);
        if word.text.len() == 1 && word.text != b"_" && self.peek(0) == b'\'' {
            self.at += 1;
            self.quoted(b'\'', Kind::Text)?;
            return match word.text[0].to_ascii_lowercase() {
                b'x' => Ok(self.token(Kind::Hex, start)),
                b'n' => Ok(Token { start, ..self.token(Kind::Text, start + 1) }),
                _ => Err(SqlError::unsupported("bit literals")),
            };
        }
        if word.text[0] != b'_' || !word.is_any(&["_binary", "_utf8mb4", "_utf8mb3", "_utf8"]) {
            return Ok(word);
        }
        self.skip(|byte| byte.is_ascii_whitespace());
        let body = self.at;
        self.at += 1;
        let kind = if word.is("_binary") { Kind::Bytes } else { Kind::Text };
        let kind = match self.sql.get(body) {
            Some(&quote @ (b'\'' | b'"')) => self.quoted(quote, kind)?,
            Some(b'0') if self.number(body) == Kind::Hex => kind,
            Some(b'x' | b'X') if self.peek(0) == b'\'' => {
                self.at += 1;
                self.quoted(b'\'', kind)?
            }
            _ => return Err(self.error(start)),
        };
        Ok(Token { start, ..self.token(kind, body) })
    }

    #[inline]
    fn number(&mut self, start: usize) -> Kind {
        self.at = start;
        self.skip(|byte| byte.is_ascii_digit());
        if self.peek(0) != b'.' && !is_word_byte(self.peek(0)) {
            return Kind::Integer;
        }
        let mut kind = Kind::Word;
        if self.peek(0) == b'.' {
            self.at += 1;
            self.skip(|byte| byte.is_ascii_digit());
            kind = Kind::Decimal;
        }
        let sign = usize::from(matches!(self.peek(1), b'+' | b'-'));
        if self.peek(0) | 0x20 == b'e' && self.peek(1 + sign).is_ascii_digit() {
            self.at += 1 + sign;
            self.skip(|byte| byte.is_ascii_digit());
            return Kind::Float;
        }
        if kind == Kind::Word {
            kind = self.word(start);
            if let [b'0', b'x', digits @ ..] = &self.sql[start..self.at]
                && !digits.is_empty()
                && digits.iter().all(u8::is_ascii_hexdigit)
            {
                return Kind::Hex;
            }
        }
        kind
    }

    /// Moves past the closing `quote`.
    #[inline]
    fn quoted(&mut self, quote: u8, kind: Kind) -> Result<Kind> {
        let start = self.at - 1;
        let escape =
            if kind == Kind::Name || self.dialect.no_backslash_escapes { quote } else { b'\\' };
        while let Some(length) =
            self.sql.get(self.at..).and_then(|rest| memchr2(quote, escape, rest))
        {
            self.at += length + 1;
            if self.sql[self.at - 1] == quote && self.peek(0) != quote {
                return Ok(kind);
            }
            self.at += 1;
        }
        Err(self.error(start))
    }

    #[inline]
    fn skip(&mut self, over: impl Fn(u8) -> bool) {
        self.at += self.sql[self.at..].iter().take_while(|&&byte| over(byte)).count();
    }

    #[inline]
    fn peek(&self, ahead: usize) -> u8 {
        self.sql.get(self.at + ahead).copied().unwrap_or(0)
    }

    #[inline]
    fn token(&self, kind: Kind, start: usize) -> Token<'a> {
        Token { kind, text: &self.sql[start..self.at], start, end: self.at }
    }

    pub fn error(&self, offset: usize) -> SqlError {
        super::latin1::syntax_error(self.sql, offset, self.dialect)
    }
}
