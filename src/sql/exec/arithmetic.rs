//! Arithmetic with MySQL's ranges and precision.

use super::compare::integer;
use crate::sql::error::{Result, SqlError};
use crate::sql::plan::expr::{Domain, Operator};
use crate::sql::plan::types::DIVISION_DIGITS;
use crate::store::{Decimal, Value};

/// MySQL keeps a decimal in words of this many digits, and a quotient fills its last word.
const WORD_DIGITS: u8 = 9;
const MAX_QUOTIENT_SCALE: u8 = 36;

/// `a <operator> b`. A division by zero is NULL, or an error if `strict`.
#[inline]
pub fn apply(
    operator: Operator,
    domain: Domain,
    a: &Value<'_>,
    b: &Value<'_>,
    strict: bool,
) -> Result<Value<'static>> {
    if a.is_null() || b.is_null() {
        return Ok(Value::Null);
    }
    if operator.divides() && integer(b).map_or_else(|| b.to_f64() == 0.0, |b| b == 0) {
        return if strict {
            Err(SqlError::new(1365, "22012", "Division by 0"))
        } else {
            Ok(Value::Null)
        };
    }
    let (result, name) = match domain {
        Domain::Signed => {
            (whole(operator, a, b).and_then(|n| n.try_into().ok()).map(Value::Int), "BIGINT")
        }
        Domain::Unsigned => (
            whole(operator, a, b).and_then(|n| n.try_into().ok()).map(Value::UInt),
            "BIGINT UNSIGNED",
        ),
        Domain::Decimal => (exact(operator, a, b).map(Value::Decimal), "DECIMAL"),
        Domain::Double => (
            Some(floating(operator, a.to_f64(), b.to_f64()))
                .filter(|x| x.is_finite())
                .map(Value::Double),
            "DOUBLE",
        ),
    };
    result.ok_or_else(|| match (operator, integer(a).and(integer(b))) {
        // MySQL cuts such a quotient to an integer first, and a write stops at that warning.
        (Operator::IntegerDivide, None) if strict => SqlError::new(
            1292,
            "22007",
            format!("Truncated incorrect DECIMAL value: '{a} DIV {b}'"),
        ),
        _ => SqlError::out_of_range(name),
    })
}

#[inline]
fn whole(operator: Operator, a: &Value<'_>, b: &Value<'_>) -> Option<i128> {
    let (Some(x), Some(y)) = (integer(a), integer(b)) else {
        return exact(operator, a, b)?.units();
    };
    match operator {
        Operator::Add => x.checked_add(y),
        Operator::Subtract => x.checked_sub(y),
        Operator::Multiply => x.checked_mul(y),
        Operator::Divide | Operator::IntegerDivide => x.checked_div(y),
        Operator::Remainder => x.checked_rem(y),
    }
}

fn exact(operator: Operator, a: &Value<'_>, b: &Value<'_>) -> Option<Decimal> {
    let decimal = |value: &Value<'_>| match *value {
        Value::Decimal(exact) => Some(exact),
        Value::Int(whole) => Some(whole.into()),
        _ => value.to_decimal(),
    };
    let (a, b) = (decimal(a)?, decimal(b)?);
    match operator {
        Operator::Add => a.checked_add(b),
        Operator::Subtract => a.checked_sub(b),
        Operator::Multiply => a.checked_mul(b),
        Operator::Divide => quotient(a, b),
        Operator::IntegerDivide => a.checked_div_truncated(b, 0),
        Operator::Remainder => a.checked_rem(b),
    }
}

/// `a / b` with the digits that MySQL carries until the result is shown.
pub fn quotient(a: Decimal, b: Decimal) -> Option<Decimal> {
    let filled = |digits: u8| digits.next_multiple_of(WORD_DIGITS);
    let scale = filled(
        (filled(a.scale()) + filled(b.scale())).max(a.scale() + b.scale() + DIVISION_DIGITS),
    );
    a.checked_div_truncated(b, scale.min(MAX_QUOTIENT_SCALE))
}

fn floating(operator: Operator, a: f64, b: f64) -> f64 {
    match operator {
        Operator::Add => a + b,
        Operator::Subtract => a - b,
        Operator::Multiply => a * b,
        Operator::Divide | Operator::IntegerDivide => a / b,
        Operator::Remainder => a % b,
    }
}
