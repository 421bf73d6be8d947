//! Expressions with their names resolved and their conversions spelled out.

use std::cmp::Ordering;

use crate::store::{Collation, ColumnType, OwnedValue};

#[derive(Clone, Debug, PartialEq)]
pub enum Expr {
    Column(usize),
    /// A parameter, or a constant that is computed once before the rows are read.
    Slot(usize),
    Literal(OwnedValue),
    /// The time of the statement with this many fractional digits, or with `None` its date.
    Now(Option<u8>),
    /// The result of an aggregate. Grouping turns it into a column of the group's row.
    Aggregate(usize),
    Cast(Cast, Box<Expr>),
    Arithmetic(Operator, Domain, Box<[Expr; 2]>),
    Compare(Comparison, Mode, Box<[Expr; 2]>),
    /// `operand IN (constants)`. `list` numbers the sorted copy that is made for each execution.
    In {
        operand: Box<Expr>,
        mode: Mode,
        items: Vec<Expr>,
        list: usize,
    },
    /// The text, the pattern and the escape character.
    Like(Collation, Box<[Expr; 3]>),
    IsNull(Box<Expr>),
    Not(Box<Expr>),
    And(Vec<Expr>),
    Or(Vec<Expr>),
    Coalesce(Vec<Expr>),
    Concat {
        binary: bool,
        parts: Vec<Expr>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Cast {
    /// To a result type that holds the value, but for rounding.
    To(ColumnType),
    /// A string to a double.
    Double,
    /// A string or a double to an exact number, or to a double if it has too many digits for one.
    Number,
    /// The same for a literal beside an integer column, where MySQL lets a write take `''` for 0.
    NumberOrBlank,
    /// Rounds a decimal that has more digits after the point than this, and pads none.
    AtMost(u8),
    /// Checks that a double beside a BIGINT column stands for no more than one of its values.
    BesideBigint,
    /// A computed FLOAT on its way to a string.
    ExactFloat,
    /// A FLOAT to a double whose text restores it.
    AllDigits,
    /// A hexadecimal literal to an integer.
    Hex,
    DateTime,
    Time,
    /// The string of a `DATE '..'`, `TIME '..'` or `TIMESTAMP '..'`, which must be of that very type.
    Literal(ColumnType),
    /// A constant to a year. Beside a column it loses its fraction, and is `whole`.
    Year {
        whole: bool,
    },
    /// A string to lower case.
    Lower,
    /// Checks that a constant can be written in a column's character set.
    Repertoire(Collation),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    IntegerDivide,
    Remainder,
}

impl Operator {
    /// Whether a right operand of zero leaves it without a result.
    #[inline]
    pub fn divides(self) -> bool {
        matches!(self, Self::Divide | Self::IntegerDivide | Self::Remainder)
    }
}

/// The type that arithmetic yields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Domain {
    Signed,
    Unsigned,
    Decimal,
    Double,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    /// `<=>`
    NullSafeEqual,
}

impl Comparison {
    #[inline]
    pub fn holds(self, ordering: Ordering) -> bool {
        match self {
            Self::Equal | Self::NullSafeEqual => ordering.is_eq(),
            Self::NotEqual => ordering.is_ne(),
            Self::Less => ordering.is_lt(),
            Self::LessOrEqual => ordering.is_le(),
            Self::Greater => ordering.is_gt(),
            Self::GreaterOrEqual => ordering.is_ge(),
        }
    }

    /// The test that is true where this one is false. `<=>` has none.
    pub fn opposite(self) -> Option<Self> {
        Some(match self {
            Self::Equal => Self::NotEqual,
            Self::NotEqual => Self::Equal,
            Self::Less => Self::GreaterOrEqual,
            Self::LessOrEqual => Self::Greater,
            Self::Greater => Self::LessOrEqual,
            Self::GreaterOrEqual => Self::Less,
            Self::NullSafeEqual => return None,
        })
    }

    /// The same test with its operands swapped.
    pub fn mirrored(self) -> Self {
        match self {
            Self::Less => Self::Greater,
            Self::LessOrEqual => Self::GreaterOrEqual,
            Self::Greater => Self::Less,
            Self::GreaterOrEqual => Self::LessOrEqual,
            symmetric => symmetric,
        }
    }
}

/// How two values are compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Exactly, unless one of them is a floating-point number. An ENUM counts as its position.
    Number,
    Text(Collation),
    /// Two dates, with or without a time of day, or two times.
    Temporal,
}

impl Expr {
    pub fn cast(self, cast: Cast) -> Self {
        Self::Cast(cast, Box::new(self))
    }

    pub fn negated(self) -> Self {
        Self::Not(Box::new(self))
    }

    pub fn children(&self) -> impl Iterator<Item = &Expr> {
        let (first, rest): (Option<&Expr>, &[Expr]) = match self {
            Self::Column(_)
            | Self::Slot(_)
            | Self::Literal(_)
            | Self::Now(_)
            | Self::Aggregate(_) => (None, &[]),
            Self::Cast(_, inner) | Self::IsNull(inner) | Self::Not(inner) => (Some(inner), &[]),
            Self::Arithmetic(_, _, pair) | Self::Compare(_, _, pair) => (None, &pair[..]),
            Self::In { operand, items, .. } => (Some(operand), items),
            Self::Like(_, parts) => (None, &parts[..]),
            Self::And(parts)
            | Self::Or(parts)
            | Self::Coalesce(parts)
            | Self::Concat { parts, .. } => (None, parts),
        };
        first.into_iter().chain(rest)
    }

    pub fn children_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        let (first, rest): (Option<&mut Expr>, &mut [Expr]) = match self {
            Self::Column(_)
            | Self::Slot(_)
            | Self::Literal(_)
            | Self::Now(_)
            | Self::Aggregate(_) => (None, &mut []),
            Self::Cast(_, inner) | Self::IsNull(inner) | Self::Not(inner) => (Some(inner), &mut []),
            Self::Arithmetic(_, _, pair) | Self::Compare(_, _, pair) => (None, &mut pair[..]),
            Self::In { operand, items, .. } => (Some(operand), items),
            Self::Like(_, parts) => (None, &mut parts[..]),
            Self::And(parts)
            | Self::Or(parts)
            | Self::Coalesce(parts)
            | Self::Concat { parts, .. } => (None, parts),
        };
        first.into_iter().chain(rest)
    }

    /// Whether `test` holds for this expression or any part of it.
    pub fn any(&self, test: &impl Fn(&Expr) -> bool) -> bool {
        test(self) || self.children().any(|child| child.any(test))
    }

    /// The sum of `measure` over this expression and all its parts.
    pub fn sum(&self, measure: &impl Fn(&Expr) -> usize) -> usize {
        measure(self) + self.children().map(|child| child.sum(measure)).sum::<usize>()
    }

    /// The length of this, if it is a string literal.
    pub fn string_bytes(&self) -> usize {
        match self {
            Self::Literal(value) => value.as_value().string_len(),
            _ => 0,
        }
    }

    pub fn is_constant(&self) -> bool {
        !self.any(&|part| matches!(part, Self::Column(_) | Self::Aggregate(_)))
    }

    /// The terms that must all hold for this expression to hold.
    pub fn terms(&self) -> &[Expr] {
        match self {
            Self::And(terms) => terms,
            other => std::slice::from_ref(other),
        }
    }

    /// `column <comparison> slot`, if that is what this is.
    #[inline]
    pub fn as_column_test(&self) -> Option<(usize, Comparison, Mode, usize)> {
        match self {
            Self::Compare(comparison, mode, pair) => match **pair {
                [Self::Column(column), Self::Slot(slot)] => {
                    Some((column, *comparison, *mode, slot))
                }
                _ => None,
            },
            _ => None,
        }
    }
}

/// The parts of a statement's expressions that are the same for every row.
#[derive(Debug, Default)]
pub struct Constants {
    parameters: usize,
    /// What fills the slots after the parameters.
    pub exprs: Vec<Expr>,
    /// The slots of each `IN` list.
    pub lists: Vec<(Mode, Vec<usize>)>,
    /// How many of the lists, from the first, belong to the filter.
    pub filter_lists: usize,
}

impl Constants {
    pub fn after(parameters: usize) -> Self {
        Self { parameters, ..Self::default() }
    }

    /// Replaces each constant part of `expr` with a slot.
    pub fn hoist(&mut self, expr: &mut Expr) {
        if expr.is_constant() {
            self.slot(expr);
        } else if let Expr::In { operand, mode, items, list } = expr {
            self.hoist(operand);
            let slots = items.iter_mut().map(|item| self.slot(item)).collect();
            *list = self.lists.len();
            self.lists.push((*mode, slots));
        } else {
            expr.children_mut().for_each(|child| self.hoist(child));
        }
    }

    /// Moves the constant `expr` to a slot.
    pub fn slot(&mut self, expr: &mut Expr) -> usize {
        if let Expr::Slot(slot) = expr {
            return *slot;
        }
        let slot = self.parameters + self.exprs.len();
        self.exprs.push(std::mem::replace(expr, Expr::Slot(slot)));
        slot
    }
}
