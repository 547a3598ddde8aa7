//! Money is whole micro-dollars, and rates are whole micro-dollars per million units.

use std::{
    fmt,
    iter::Sum,
    ops::{Add, AddAssign, Sub, SubAssign},
    str::FromStr,
};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

const MILLION: i64 = 1_000_000;

/// Millionths of a US dollar.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
pub struct Micros(pub i64);

impl Micros {
    pub const ZERO: Self = Self(0);
    /// A billion dollars. Sums of such amounts stay exact in every JSON reader.
    pub const MAX: Self = Self(1_000_000_000 * MILLION);

    /// Dollars with all six decimals: `1.250000`.
    pub fn decimal(self) -> String {
        let sign = if self.0 < 0 { "-" } else { "" };
        format!("{sign}{}.{:06}", (self.0 / MILLION).abs(), (self.0 % MILLION).abs())
    }

    /// The price of `units` when this amount buys `per` of them, rounded up.
    pub fn for_units(self, units: u64, per: u64) -> Self {
        let exact = (self.0.max(0) as u128 * u128::from(units)).div_ceil(u128::from(per));
        Self(exact.min(Self::MAX.0 as u128) as i64)
    }
}

/// Exact dollars, with at least the cents: `$2.00`, `$0.001234`.
impl fmt::Display for Micros {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let decimal = self.decimal();
        let (cents, rest) = decimal.split_at(decimal.len() - 4);
        write!(f, "${cents}{}", rest.trim_end_matches('0'))
    }
}

/// Reads dollars, such as `2`, `0.30` or `$1.5`.
impl FromStr for Micros {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = text.trim().trim_start_matches('$');
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits = format!("{whole}{fraction:0<6}");
        let plain =
            fraction.len() <= 6 && whole.len() + fraction.len() > 0 && digits.bytes().all(|b| b.is_ascii_digit());
        let amount = digits.parse().ok().map(Self).filter(|amount| plain && *amount <= Self::MAX);
        amount.ok_or_else(|| format!("{text:?} is not an amount of dollars such as 2 or 0.25, with up to six decimals"))
    }
}

impl Add for Micros {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sub for Micros {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl AddAssign for Micros {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for Micros {
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

impl Sum for Micros {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, Add::add)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dollars_read_and_print_exactly() {
        assert_eq!("0.075".parse(), Ok(Micros(75_000)));
        assert_eq!("$2".parse(), Ok(Micros(2_000_000)));
        assert_eq!(Micros(2_000_000).to_string(), "$2.00");
        assert_eq!(Micros(1_234).to_string(), "$0.001234");
        for bad in ["", ".", "-1", "1e3", "0.0000001", "1,5", "99999999999"] {
            assert!(bad.parse::<Micros>().is_err(), "{bad}");
        }
    }

    #[test]
    fn prices_round_up() {
        assert_eq!(Micros(100_000).for_units(1, 1_000_000), Micros(1));
        assert_eq!(Micros(3_000_000).for_units(1_000, 1_000_000), Micros(3_000));
    }
}
