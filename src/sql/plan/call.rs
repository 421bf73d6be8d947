//! Binds function calls: aggregates, the few scalar functions, and those that ask the session.

use sqlparser::ast;

use super::bind::{Aliases, Binder, idents};
use super::coercion;
use super::expr::{Cast, Expr, Mode, Operator};
use super::parameters::{self, Place};
use super::query::{Aggregate, Function};
use super::rowless;
use super::types::{self, Class, Origin, Typed};
use crate::sql::error::{Result, SqlError, refuse};
use crate::sql::text::parser::TYPED_LITERAL;
use crate::sql::text::shape::fraction_digits;
use crate::sql::values::Tag;
use crate::store::{Collation, ColumnType, Value};

const MAX_AGGREGATES: usize = 4096;
const NOW: [&str; 5] = ["NOW", "CURRENT_TIMESTAMP", "LOCALTIME", "LOCALTIMESTAMP", "UTC_TIMESTAMP"];
const TODAY: [&str; 3] = ["CURDATE", "CURRENT_DATE", "UTC_DATE"];

impl Binder<'_> {
    pub(super) fn call(&mut self, function: &ast::Function, place: Place) -> Result<Typed> {
        let ast::Function {
            name,
            uses_odbc_syntax,
            parameters,
            args,
            within_group,
            filter,
            null_treatment,
            over,
        } = function;
        let (ast::FunctionArguments::List(list), [name]) = (args, &idents(name)?[..]) else {
            return Err(SqlError::unsupported("stored functions"));
        };
        let ast::FunctionArgumentList { duplicate_treatment, args, clauses } = list;
        refuse(&[
            (over.is_some(), "window functions"),
            (*uses_odbc_syntax || *parameters != ast::FunctionArguments::None, "this form of call"),
            (
                !within_group.is_empty()
                    || filter.is_some()
                    || null_treatment.is_some()
                    || !clauses.is_empty(),
                "clauses in a call",
            ),
        ])?;
        let is_typed_literal = name.quote_style == Some(TYPED_LITERAL);
        let name = name.value.to_ascii_uppercase();
        if name == "COUNT"
            && duplicate_treatment.is_none()
            && matches!(args[..], [ast::FunctionArg::Unnamed(ast::FunctionArgExpr::Wildcard)])
        {
            return self.aggregate(Function::Count, &[], false);
        }
        let args = args.iter().map(|arg| match arg {
            ast::FunctionArg::Unnamed(ast::FunctionArgExpr::Expr(expr)) => Ok(expr),
            _ => Err(SqlError::unsupported(format_args!("this form of argument to {name}"))),
        });
        let args = args.collect::<Result<Vec<_>>>()?;
        let distinct = *duplicate_treatment == Some(ast::DuplicateTreatment::Distinct);
        match (name.as_str(), &args[..]) {
            ("COUNT", [_, more @ ..]) if distinct || more.is_empty() => {
                self.aggregate(Function::Count, &args, distinct)
            }
            ("SUM", [_]) => self.aggregate(Function::Sum, &args, distinct),
            ("AVG", [_]) => self.aggregate(Function::Average, &args, distinct),
            ("MIN", [_]) => self.aggregate(Function::Min, &args, false),
            ("MAX", [_]) => self.aggregate(Function::Max, &args, false),
            _ if duplicate_treatment.is_some() => {
                Err(SqlError::unsupported(format_args!("DISTINCT in {name}")))
            }
            (_, [text]) if is_typed_literal => self.typed_literal(&name, text),
            _ => self.scalar(&name, &args, place),
        }
    }

    fn scalar(&mut self, name: &str, args: &[&ast::Expr], place: Place) -> Result<Typed> {
        let unknown = || {
            SqlError::unsupported(format_args!(
                "the function {name} with {} argument(s)",
                args.len()
            ))
        };
        match (name, args) {
            ("COALESCE", [_, ..]) | ("IFNULL", [_, _]) => {
                coercion::coalesce(parameters::operands(self, args, place)?, self.scope.collation)
            }
            ("MOD", [left, right]) => {
                let (left, right) = parameters::pair(self, left, right, place)?;
                coercion::arithmetic(Operator::Remainder, left, right)
            }
            ("CONCAT", [_, ..]) => self.of_strings(name, args, |parts, collation| Expr::Concat {
                binary: collation == Collation::Binary,
                parts,
            }),
            ("LOWER", [_]) => {
                self.of_strings(name, args, |mut text, _| text.remove(0).cast(Cast::Lower))
            }
            ("JSON_EXTRACT", [document, path]) => rowless::json_extract(self, document, path),
            ("VALUES", [ast::Expr::Identifier(column)]) if self.new_row.is_some() => {
                let index = self.column_index(std::slice::from_ref(column))?;
                Ok(self.column(index + self.table.as_ref().map_or(0, |def| def.width())))
            }
            (_, [digits]) if NOW.contains(&name) => {
                let digits = match self.bind(digits)?.expr {
                    Expr::Literal(digits) => digits,
                    // In a text query they were lifted out, and the plan's types depend on them.
                    Expr::Slot(slot) => {
                        self.reusable = false;
                        self.environment.parameter(slot)
                    }
                    _ => return Err(unknown()),
                };
                let Value::Int(digits @ 0..=6) = digits.as_value() else { return Err(unknown()) };
                Ok(self.now(Some(digits as u8)))
            }
            (_, []) if NOW.contains(&name) => Ok(self.now(Some(0))),
            (_, []) if TODAY.contains(&name) => Ok(self.now(None)),
            // A prepared statement stays in the database that it was prepared in.
            ("DATABASE" | "SCHEMA", []) => {
                let name = self.scope.database.as_ref().map(|name| Value::Text(name.as_bytes()));
                Ok(self.literal(name.unwrap_or_default()))
            }
            (_, []) => self
                .environment
                .function(name)
                .map(|value| self.volatile(&value))
                .ok_or_else(unknown),
            _ => Err(unknown()),
        }
    }

    /// A function that `build`s a string from strings, in the collation in which they meet.
    fn of_strings(
        &mut self,
        name: &str,
        args: &[&ast::Expr],
        build: fn(Vec<Expr>, Collation) -> Expr,
    ) -> Result<Typed> {
        let parts = self.bind_all(args)?;
        if parts.iter().any(|part| part.class() == Class::Json) {
            return Err(SqlError::unsupported(format_args!("{name} of JSON")));
        }
        let (collation, origin) =
            coercion::common_collation(&parts)?.unwrap_or((self.scope.collation, Origin::Literal));
        let parts = parts.into_iter().map(|part| part.textual(collation)).collect();
        Ok(Typed { origin, ..Typed::new(build(parts, collation), types::string(collation)) })
    }

    /// The value of a reserved word that is a call even without parentheses.
    pub(super) fn bare_call(&mut self, name: &str) -> Result<Option<Typed>> {
        let reserved = ["CURRENT_USER", "CURRENT_TIME", "UTC_TIME"];
        let is_call =
            NOW[1..].contains(&name) || TODAY[1..].contains(&name) || reserved.contains(&name);
        is_call.then(|| self.scalar(name, &[], Place::Any)).transpose()
    }

    fn now(&self, digits: Option<u8>) -> Typed {
        let tag = digits.map_or(Tag::Date, Tag::DateTime);
        Typed { nullable: false, ..Typed::tagged(Expr::Now(digits), tag, self.scope.collation) }
    }

    fn typed_literal(&mut self, name: &str, text: &ast::Expr) -> Result<Typed> {
        let text = self.bind(text)?.expr;
        let written = match &text {
            Expr::Literal(text) => text.clone(),
            // It was lifted out, and the count of its digits is part of the statement's shape.
            Expr::Slot(slot) => self.environment.parameter(*slot),
            _ => unreachable!("only a string is read as a typed literal"),
        };
        let fsp = fraction_digits(written.as_value());
        let ty = match name {
            "DATE" => ColumnType::Date,
            "TIME" => ColumnType::Time { fsp },
            _ => ColumnType::DateTime { fsp },
        };
        Ok(Typed::new(text.cast(Cast::Literal(ty.clone())), ty))
    }

    fn bind_all(&mut self, args: &[&ast::Expr]) -> Result<Vec<Typed>> {
        args.iter().map(|arg| self.bind(arg)).collect()
    }

    fn aggregate(
        &mut self,
        function: Function,
        args: &[&ast::Expr],
        distinct: bool,
    ) -> Result<Typed> {
        if !self.allows_aggregates {
            return Err(SqlError::general(1111, "Invalid use of group function"));
        }
        refuse(&[(self.aggregates.len() == MAX_AGGREGATES, "more than 4096 aggregates")])?;
        let aliases = self.aliases;
        self.aliases = if aliases == Aliases::Hidden { aliases } else { Aliases::Fallback };
        self.allows_aggregates = false;
        let mut args = self.bind_all(args)?;
        (self.aliases, self.allows_aggregates) = (aliases, true);

        let mut result = Typed::new(Expr::Aggregate(0), types::BIGINT);
        match function {
            Function::Count => {
                result.nullable = false;
                if !distinct {
                    // As in MySQL, what cannot be NULL is not computed, and so cannot overflow.
                    args.retain(|arg| arg.nullable);
                }
            }
            Function::Sum | Function::Average => {
                args = vec![args.remove(0).numeric()?];
                result.ty = match args[0].class() {
                    Class::Double | Class::Null => types::DOUBLE,
                    exact if function == Function::Sum => types::decimal(exact.scale()),
                    exact => types::rounded_decimal(exact.scale() + types::DIVISION_DIGITS),
                };
            }
            Function::Min | Function::Max => {
                result = Typed { expr: result.expr, nullable: true, ..args[0].clone() }
            }
        }
        let only_counted = function == Function::Count && !distinct;
        let arguments = args.into_iter().map(|arg| {
            let mode = if only_counted { Mode::Number } else { arg.class().mode()? };
            Ok((if distinct { arg.settled() } else { arg.expr }, mode))
        });
        let aggregate = Aggregate {
            function,
            arguments: arguments.collect::<Result<_>>()?,
            distinct,
            floating: result.ty == types::DOUBLE,
        };
        let index =
            self.aggregates.iter().position(|other| *other == aggregate).unwrap_or_else(|| {
                self.aggregates.push(aggregate);
                self.aggregates.len() - 1
            });
        Ok(Typed { expr: Expr::Aggregate(index), ..result })
    }
}
