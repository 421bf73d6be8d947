//! Reads MySQL's own commands, which are flat lists of options, a token at a time.

use super::lexer::{Dialect, Kind, Lexer, Token};
use super::literal;
use super::shape::{MAX_TOKENS, too_many_tokens};
use crate::sql::error::{Result, SqlError};
use crate::sql::values::Values;
use crate::store::OwnedValue;

/// The database whose tables describe the others.
pub const CATALOG: &str = "information_schema";

/// A table as a statement names it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TableName {
    pub database: String,
    pub name: String,
}

impl TableName {
    pub fn new(database: Option<String>, name: String, current: Option<&str>) -> Result<Self> {
        let database = database.or_else(|| current.map(str::to_owned));
        Ok(Self { database: database.ok_or_else(no_database)?, name })
    }

    pub fn is_catalog(&self) -> bool {
        self.database.eq_ignore_ascii_case(CATALOG)
    }
}

pub fn no_database() -> SqlError {
    SqlError::new(1046, "3D000", "No database selected")
}

/// A position in a statement. Copy it to look ahead.
#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    lexer: Lexer<'a>,
    pub token: Token<'a>,
    /// How many `?` have been passed.
    pub parameters: usize,
    /// How many tokens have been passed, of the statement or of a row of an `INSERT`.
    pub taken: usize,
}

impl<'a> Cursor<'a> {
    #[inline]
    pub fn new(sql: &'a [u8], dialect: Dialect) -> Result<Self> {
        let mut lexer = Lexer::new(sql, dialect);
        Ok(Self { token: lexer.next()?, lexer, parameters: 0, taken: 0 })
    }

    /// The lexer, which stands after the current token.
    pub fn lexer(&self) -> Lexer<'a> {
        self.lexer
    }

    pub fn dialect(&self) -> Dialect {
        self.lexer.dialect
    }

    pub fn at_end(&self) -> bool {
        self.token.kind == Kind::End
    }

    /// Takes the current token. The cursor never moves past the end of its statement.
    #[inline]
    pub fn take(&mut self) -> Result<Token<'a>> {
        let token = self.token;
        if token.kind != Kind::End {
            if self.taken == MAX_TOKENS {
                return Err(too_many_tokens());
            }
            self.taken += 1;
            self.parameters += usize::from(token.kind == Kind::Parameter);
            self.token = self.lexer.next()?;
        }
        Ok(token)
    }

    pub fn peek(&self) -> Result<Token<'a>> {
        let mut ahead = *self;
        ahead.take()?;
        Ok(ahead.token)
    }

    /// A cursor at the end of this statement, however long it is.
    pub fn end(mut self) -> Result<Self> {
        while !self.at_end() {
            self.taken = 0;
            self.take()?;
        }
        Ok(self)
    }

    /// Takes the keyword or symbol `word` if it is next.
    #[inline]
    pub fn eat(&mut self, word: &str) -> Result<bool> {
        let found = self.token.is(word);
        if found {
            self.take()?;
        }
        Ok(found)
    }

    /// Takes all of `words` if they are next, and otherwise nothing.
    pub fn eat_all(&mut self, words: &[&str]) -> Result<bool> {
        let mut ahead = *self;
        for word in words {
            if !ahead.eat(word)? {
                return Ok(false);
            }
        }
        *self = ahead;
        Ok(true)
    }

    /// Takes one of `words` if it is next.
    pub fn eat_any(&mut self, words: &[&str]) -> Result<bool> {
        let found = self.token.is_any(words);
        if found {
            self.take()?;
        }
        Ok(found)
    }

    #[inline]
    pub fn expect(&mut self, word: &str) -> Result<()> {
        if self.eat(word)? { Ok(()) } else { Err(self.syntax_error()) }
    }

    /// Fails unless the statement ends here, naming a clause of `statement` that was not understood.
    pub fn finish(&self, statement: &str) -> Result<()> {
        if self.at_end() { Ok(()) } else { Err(self.unexpected(statement)) }
    }

    pub fn syntax_error(&self) -> SqlError {
        self.lexer.error(self.token.start)
    }

    /// The error for a token that `statement` has no use for.
    pub fn unexpected(&self, statement: &str) -> SqlError {
        match self.token.kind {
            Kind::Word => SqlError::unsupported(format_args!("{statement} {}", self.token.upper())),
            _ => self.syntax_error(),
        }
    }

    pub fn name(&mut self) -> Result<String> {
        match self.token.kind {
            Kind::Word | Kind::Name => literal::name(&self.take()?, self.dialect()),
            _ => Err(self.syntax_error()),
        }
    }

    pub fn name_or_text(&mut self) -> Result<String> {
        if self.token.kind == Kind::Text { self.text() } else { self.name() }
    }

    pub fn text(&mut self) -> Result<String> {
        match self.token.kind {
            Kind::Text => literal::name(&self.take()?, self.dialect()),
            _ => Err(self.syntax_error()),
        }
    }

    pub fn table_name(&mut self, current: Option<&str>) -> Result<TableName> {
        let first = self.name()?;
        if self.eat(".")? {
            TableName::new(Some(first), self.name()?, current)
        } else {
            TableName::new(None, first, current)
        }
    }

    pub fn integer<T: std::str::FromStr>(&mut self) -> Result<T> {
        let digits =
            str::from_utf8(self.token.text).ok().filter(|_| self.token.kind == Kind::Integer);
        let number =
            digits.and_then(|digits| digits.parse().ok()).ok_or_else(|| self.syntax_error())?;
        self.take()?;
        Ok(number)
    }

    pub fn literal(&mut self) -> Result<OwnedValue> {
        self.literal_in(self.dialect())
    }

    fn literal_in(&mut self, dialect: Dialect) -> Result<OwnedValue> {
        if !self.token.kind.is_literal() {
            return Err(self.syntax_error());
        }
        let mut values = Values::default();
        literal::push(&self.take()?, dialect, &mut values)?;
        Ok(values.get(0).into())
    }

    /// The bytes of a string or hexadecimal literal, in the client's own encoding.
    pub fn raw_bytes(&mut self) -> Result<Vec<u8>> {
        let before = *self;
        let literal = self.literal_in(Dialect { latin1: false, ..self.dialect() })?;
        literal.as_value().bytes().map(<[u8]>::to_vec).ok_or_else(|| before.syntax_error())
    }

    /// Reads `item, item, ...`.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",")? {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Reads `(item, item, ...)`.
    pub fn parenthesized<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.expect("(")?;
        let items = self.list(item)?;
        self.expect(")")?;
        Ok(items)
    }
}
