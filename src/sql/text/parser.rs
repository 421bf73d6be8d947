//! Hands tokens to `sqlparser`.
//!
//! Only the keywords of the supported grammar reach it as keywords, so the syntax of other databases cannot
//! capture a column's name. Literals reach it as placeholders, so binary strings stay intact.

use std::ops::Range;

use sqlparser::ast;
use sqlparser::dialect::MySqlDialect;
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token as Ast, Word};

use super::cursor::Cursor;
use super::lexer::{Dialect, Kind, Token};
use super::shape::Lifting;
use super::{latin1, literal};
use crate::sql::error::{Result, SqlError, refuse};
use crate::sql::values::Values;

/// The quote style that marks a name as a variable.
pub const VARIABLE: char = '@';
/// The quote style that marks a call as `DATE '...'`, `TIME '...'` or `TIMESTAMP '...'`.
pub const TYPED_LITERAL: char = '\'';

const USUAL_TOKENS: usize = 48;
/// About what a token takes in the syntax tree and in the plan that is made from it.
const BYTES_PER_TOKEN: usize = 512;
/// The longest name. A table's alias is repeated in each column of a result.
const MAX_NAME_BYTES: usize = 1024;
/// The most operators in a statement. A chain of them is a tree of the same depth.
const MAX_OPERATORS: usize = 30_000;
const STACK_PER_OPERATOR: usize = 8 << 10;
const STACK_PER_NESTING: usize = 32 << 10;
/// How deep `sqlparser` may recurse for one pair of parentheses: once for each rank of operator.
const LEVELS_PER_NESTING: usize = 12;
/// Dump tools nest two after `IN`. `sqlparser` may read a faulty one twice, at each level.
const MAX_SUBQUERIES: usize = 4;
const STACK_PER_SUBQUERY: usize = 256 << 10;
/// How `mysqldump`, `mariadb-dump` and their like start to read a table.
const DUMP_START: &[u8] = b"SELECT /*!40001 SQL_NO_CACHE */";
const STACK_BASE: usize = 192 << 10;

#[rustfmt::skip]
const OPERATORS: &[&str] = &["AND", "OR", "NOT", "IN", "BETWEEN", "LIKE", "IS", "DIV", "COLLATE"];
#[rustfmt::skip]
const KEYWORDS: &[&str] = &[
    "SELECT", "DISTINCT", "ALL", "FROM", "WHERE", "GROUP", "BY", "HAVING", "ORDER", "ASC", "DESC", "LIMIT", "AS",
    "NULL", "TRUE", "FALSE", "UPDATE", "SET", "DELETE", "FOR", "USE", "FORCE", "IGNORE", "INDEX", "KEY",
];
/// Modifiers that only steer MySQL's caches and locks.
#[rustfmt::skip]
const WITHOUT_EFFECT: &[&str] = &[
    "SQL_NO_CACHE", "SQL_BUFFER_RESULT", "SQL_SMALL_RESULT", "SQL_BIG_RESULT", "HIGH_PRIORITY", "LOW_PRIORITY",
];
#[rustfmt::skip]
const JOINS: &[&str] = &["JOIN", "STRAIGHT_JOIN", "INNER", "CROSS", "NATURAL", "LEFT", "RIGHT", "USING"];
/// Reserved words of MySQL that start something unsupported.
#[rustfmt::skip]
const REFUSED: &[&str] = &[
    "UNION", "INTERSECT", "EXCEPT", "WITH", "CASE", "INTERVAL", "BINARY", "XOR", "REGEXP", "RLIKE", "MATCH", "OVER",
    "WINDOW", "INTO", "PARTITION", "LOCK", "SQL_CALC_FOUND_ROWS", "DISTINCTROW", "PROCEDURE", "RETURNING",
];
#[rustfmt::skip]
const REFUSED_CALLS: &[&str] = &[
    "CAST", "CONVERT", "EXTRACT", "TRIM", "SUBSTRING", "POSITION", "GROUP_CONCAT", "LEFT", "RIGHT",
];

/// Fails if `name` is a bare keyword. `sqlparser` takes one for an alias, and `DELETE FROM t AND` for a whole statement.
pub fn check_alias(name: &ast::Ident) -> Result<String> {
    let is_keyword = KEYWORDS
        .iter()
        .chain(OPERATORS)
        .chain(&["ON"])
        .any(|keyword| keyword.eq_ignore_ascii_case(&name.value));
    if is_keyword && name.quote_style.is_none() || name.quote_style == Some(VARIABLE) {
        return Err(SqlError::syntax(name.value.as_bytes()));
    }
    Ok(name.value.clone())
}

/// Tokens ready for `sqlparser`, and what was taken out of them.
#[derive(Default)]
pub struct Tokens<'a> {
    sql: &'a [u8],
    dialect: Dialect,
    tokens: Vec<Ast>,
    offsets: Vec<usize>,
    operators: usize,
    nesting: usize,
    subqueries: usize,
    /// Whether the statement is a dump tool's read of a table.
    pub is_dump: bool,
    /// The literals that placeholders `#0`, `#1`, ... stand for. Lifted literals are `$0`, `$1`, ...
    /// and parameters `?0`, `?1`, ...
    pub constants: Values,
    /// Where each item of the select list is in the text.
    items: Vec<Range<usize>>,
}

/// How much to read, and what to do with literals.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    /// A whole statement whose literals were lifted out as parameters.
    Lifted,
    Statement,
    /// Up to the comma, closing parenthesis or clause that ends an expression.
    Expression,
}

impl<'a> Tokens<'a> {
    pub fn read(cursor: &mut Cursor<'a>, extent: Extent, max_nesting: usize) -> Result<Self> {
        let (tokens, offsets) =
            (Vec::with_capacity(USUAL_TOKENS), Vec::with_capacity(USUAL_TOKENS));
        let mut this = Self {
            sql: cursor.lexer().sql,
            dialect: cursor.dialect(),
            tokens,
            offsets,
            ..Self::default()
        };
        this.is_dump = this.sql[cursor.token.start..].starts_with(DUMP_START);
        let mut lifting = Lifting::default();
        let (mut depth, mut prefixes, mut lifted) = (0, 0, 0);
        let (mut in_select_list, mut in_update_tables, mut in_limit) = (false, false, false);
        let mut item: Option<Range<usize>> = None;
        let mut previous = Token { kind: Kind::End, ..cursor.token };
        while !cursor.at_end() {
            if extent == Extent::Expression
                && depth == 0
                && cursor.token.is_any(&[",", ")", "ON", "AS"])
            {
                break;
            }
            let parameter = cursor.parameters;
            let token = cursor.take()?;
            if token.is_any(WITHOUT_EFFECT) {
                continue;
            } else if token.text.len() > MAX_NAME_BYTES
                && (!token.kind.is_literal() || previous.is("AS"))
            {
                return Err(SqlError::too_complex(format_args!(
                    "a name is longer than {MAX_NAME_BYTES} bytes"
                )));
            }
            in_update_tables = (in_update_tables || this.tokens.is_empty() && token.is("UPDATE"))
                && !token.is("SET");
            refuse(&[
                (in_update_tables && depth == 0 && token.is(","), "joins"),
                (
                    token.is("IGNORE") && previous.is_any(&["UPDATE", "DELETE"]),
                    "IGNORE in UPDATE and DELETE",
                ),
            ])?;
            in_limit |= token.is("LIMIT");
            in_select_list &= depth > 0
                || !token.is_any(&["FROM", "WHERE", "GROUP", "HAVING", "ORDER", "LIMIT", "FOR"]);
            if !in_select_list || (depth == 0 && token.is(",")) {
                this.items.extend(item.take());
            } else if item.is_some() || !token.is_any(&["DISTINCT", "ALL"]) {
                item.get_or_insert(token.start..token.end).end = token.end;
            }
            if token.is("SELECT") && (extent == Extent::Expression || !this.tokens.is_empty()) {
                this.subqueries += 1;
                let follows_in = matches!(&this.tokens[..], [.., Ast::Word(word), Ast::LParen] if word.keyword == Keyword::IN);
                refuse(&[(!follows_in || this.subqueries > MAX_SUBQUERIES, "subqueries")])?;
            }
            in_select_list |= token.is("SELECT");
            depth = (depth + usize::from(token.is("("))).saturating_sub(usize::from(token.is(")")));
            prefixes = if token.is_any(&["NOT", "-", "+"]) { prefixes + 1 } else { 0 };
            this.nesting = this.nesting.max(depth).max(prefixes);
            if this.nesting > max_nesting {
                return Err(SqlError::too_complex(format_args!(
                    "it nests more than {max_nesting} deep"
                )));
            }

            let lifts = lifting.lifts(&token) && extent == Extent::Lifted;
            let typed = token.kind == Kind::Text && previous.is_any(&["DATE", "TIME", "TIMESTAMP"]);
            if typed {
                this.tokens.pop();
                this.tokens.push(Ast::make_word(&previous.upper(), Some(TYPED_LITERAL)));
                this.tokens.push(Ast::LParen);
            }
            let translated = match token.kind {
                _ if lifts => {
                    lifted += 1;
                    Ast::Placeholder(format!("${}", lifted - 1))
                }
                Kind::Parameter if extent == Extent::Lifted => {
                    return Err(this.syntax_error(token.start));
                }
                Kind::Parameter => Ast::Placeholder(format!("?{parameter}")),
                Kind::Text if previous.is_any(&["AS", "COLLATE"]) => {
                    Ast::make_word(&literal::name(&token, cursor.dialect())?, Some('`'))
                }
                Kind::Name => Ast::make_word(&literal::name(&token, cursor.dialect())?, Some('`')),
                Kind::Variable => {
                    Ast::make_word(&literal::name(&token, cursor.dialect())?, Some(VARIABLE))
                }
                Kind::Word => this.word(&token, &previous, cursor, in_limit)?,
                Kind::Symbol => this.symbol(&token, cursor)?,
                _ => {
                    literal::push(&token, cursor.dialect(), &mut this.constants)?;
                    Ast::Placeholder(format!("#{}", this.constants.len() - 1))
                }
            };
            this.tokens.push(translated);
            this.tokens.extend(typed.then_some(Ast::RParen));
            this.offsets.resize(this.tokens.len(), token.start);
            if this.operators > MAX_OPERATORS {
                return Err(SqlError::too_complex(format_args!(
                    "it has more than {MAX_OPERATORS} operators"
                )));
            }
            previous = token;
        }
        this.items.extend(item);
        this.offsets.push(cursor.token.start);
        Ok(this)
    }

    fn word(
        &mut self,
        token: &Token<'_>,
        previous: &Token<'_>,
        cursor: &Cursor<'_>,
        in_limit: bool,
    ) -> Result<Ast> {
        let is_call = cursor.token.is("(");
        if token.text.starts_with(b"$$") {
            return Err(self.syntax_error(token.start));
        }
        if is_call && token.is_any(REFUSED_CALLS) {
            return Err(SqlError::unsupported(format_args!("the function {}", token.upper())));
        } else if token.is_any(JOINS) {
            return Err(SqlError::unsupported("joins"));
        } else if token.is_any(REFUSED)
            || token.is_any(&["NOWAIT", "SKIP", "OF"]) && previous.is_any(&["UPDATE", "SHARE"])
        {
            return Err(SqlError::unsupported(token.upper()));
        } else if token.is("MOD")
            && (!is_call
                || previous.kind != Kind::Symbol
                    && !previous.is_any(KEYWORDS)
                    && !previous.is_any(OPERATORS))
        {
            self.operators += 1;
            return Ok(Ast::Mod);
        }
        self.operators += usize::from(token.is_any(OPERATORS));
        let is_keyword = token.is_any(OPERATORS)
            || token.is_any(KEYWORDS)
            || (token.is("OFFSET") && in_limit)
            || (token.is("SHARE") && previous.is("FOR"))
            || (token.is("ESCAPE")
                && (cursor.token.kind == Kind::Text || cursor.token.kind == Kind::Parameter));
        let value = literal::name(token, cursor.dialect())?;
        Ok(if is_keyword {
            Ast::make_word(&value, None)
        } else {
            Ast::Word(Word { value, quote_style: None, keyword: Keyword::NoKeyword })
        })
    }

    fn symbol(&mut self, token: &Token<'_>, cursor: &Cursor<'_>) -> Result<Ast> {
        self.operators += usize::from(!token.is_any(&[",", "(", ")"]));
        Ok(match token.text {
            b"," => Ast::Comma,
            b"(" => Ast::LParen,
            b")" => Ast::RParen,
            b"." => Ast::Period,
            b"=" => Ast::Eq,
            b"<>" | b"!=" => Ast::Neq,
            b"<" => Ast::Lt,
            b">" => Ast::Gt,
            b"<=" => Ast::LtEq,
            b">=" => Ast::GtEq,
            b"<=>" => Ast::Spaceship,
            b"+" => Ast::Plus,
            b"-" => Ast::Minus,
            b"*" => Ast::Mul,
            b"/" => Ast::Div,
            b"%" => Ast::Mod,
            b"&&" => Ast::make_keyword("AND"),
            b"||" if !cursor.dialect().pipes_as_concat => Ast::make_keyword("OR"),
            b"||" | b"|" | b"&" | b"^" | b"~" | b"!" | b"<<" | b">>" | b"->" | b"->>" | b":=" => {
                return Err(SqlError::unsupported(format_args!("the operator {}", token.upper())));
            }
            _ => return Err(self.syntax_error(token.start)),
        })
    }

    /// The text of item `index` of the select list, which names its column.
    pub fn item_text(&self, index: usize) -> String {
        let text = self.items.get(index).map_or(&[][..], |item| &self.sql[item.clone()]);
        latin1::readable(&text[..text.len().min(255)], self.dialect).into_owned()
    }

    fn syntax_error(&self, offset: usize) -> SqlError {
        latin1::syntax_error(self.sql, offset, self.dialect)
    }

    /// About how many bytes it takes to parse and bind these.
    pub fn memory(&self) -> usize {
        self.tokens.len() * BYTES_PER_TOKEN + 2 * self.constants.memory()
    }

    /// Parses a statement and lends it to `then`.
    pub fn statement<T>(self, then: impl FnOnce(&ast::Statement, &Self) -> Result<T>) -> Result<T> {
        self.parse(|parser| parser.parse_statement(), then)
    }

    /// Parses an expression and lends it to `then`.
    pub fn expression<T>(self, then: impl FnOnce(&ast::Expr, &Self) -> Result<T>) -> Result<T> {
        self.parse(|parser| parser.parse_expr(), then)
    }

    /// The tree is built, used and dropped on a stack that is deep enough for it, a fresh one if need be.
    fn parse<Tree, T>(
        mut self,
        rule: impl FnOnce(&mut Parser<'_>) -> Result<Tree, ParserError>,
        then: impl FnOnce(&Tree, &Self) -> Result<T>,
    ) -> Result<T> {
        let stack = STACK_BASE
            + self.operators * STACK_PER_OPERATOR
            + self.nesting * STACK_PER_NESTING
            + self.subqueries * STACK_PER_SUBQUERY;
        stacker::maybe_grow(stack, stack, || {
            let count = self.tokens.len();
            let tokens = std::mem::take(&mut self.tokens);
            let mut parser = Parser::new(&MySqlDialect {})
                .with_recursion_limit(LEVELS_PER_NESTING * (self.nesting + 2))
                .with_tokens(tokens);
            match rule(&mut parser) {
                Ok(tree) if parser.index() >= count => then(&tree, &self),
                Ok(_) => Err(self.syntax_error(self.offsets[parser.index()])),
                Err(ParserError::RecursionLimitExceeded) => {
                    Err(SqlError::too_complex("its operators nest too deeply"))
                }
                Err(_) => {
                    Err(self
                        .syntax_error(self.offsets[parser.index().saturating_sub(1).min(count)]))
                }
            }
        })
    }
}
