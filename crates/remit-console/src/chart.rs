//! Charts, as SVG that is measured in percentages and so fits any width.

use askama::Template;
use remit_core::Micros;

use crate::show::Money;

/// Amounts side by side, such as days or turns.
#[derive(Template)]
#[template(path = "parts/columns.html")]
pub(crate) struct Columns {
    title: &'static str,
    /// The top of the axis: a round amount.
    top: Micros,
    columns: Vec<(String, Micros)>,
}

impl askama::filters::HtmlSafe for Columns {}

impl Columns {
    pub(crate) fn new(title: &'static str, columns: Vec<(String, Micros)>) -> Self {
        let most = columns.iter().map(|(_, amount)| amount.0).max().unwrap_or(0).max(10);
        let power = 10_i64.pow(most.ilog10());
        let top = [1, 2, 4, 6, 8, 10].into_iter().map(|step| step * power).find(|top| *top >= most);
        Self { title, top: Micros(top.unwrap_or(most)), columns }
    }

    fn middle(&self) -> Micros {
        Micros(self.top.0 / 2)
    }

    /// The left edge, width and height of each column.
    fn shapes(&self) -> impl Iterator<Item = (&str, Micros, [f64; 3])> {
        let slot = 100.0 / self.columns.len() as f64;
        let width = (slot * 0.7).min(8.0);
        self.columns.iter().enumerate().map(move |(at, (label, amount))| {
            let left = slot * (at as f64 + 0.5) - width / 2.0;
            (label.as_str(), *amount, [left, width, percent(amount.0, self.top.0).max(0.5)])
        })
    }

    /// Few columns are each labelled. Of many, only the first, middle and last are.
    fn labels(&self) -> Vec<&str> {
        let count = self.columns.len();
        let places = if self.is_sparse() { (0..count).collect() } else { vec![0, count / 2, count - 1] };
        places.into_iter().map(|at| self.columns[at].0.as_str()).collect()
    }

    fn is_sparse(&self) -> bool {
        self.columns.len() <= 7
    }
}

/// A part of a whole.
#[derive(Template)]
#[template(
    source = r#"<svg class="meter {{ tone }}" aria-hidden="true"><rect width="{{ "{:.1}"|format(filled) }}%" height="100%" rx="3"/></svg>"#,
    ext = "html"
)]
pub(crate) struct Meter {
    filled: f64,
    tone: &'static str,
}

impl askama::filters::HtmlSafe for Meter {}

impl Meter {
    pub(crate) fn share(part: Micros, whole: Micros) -> Self {
        Self { filled: if part.0 > 0 { percent(part.0, whole.0).max(1.5) } else { 0.0 }, tone: "" }
    }

    pub(crate) fn against_cap(spent: Micros, cap: Micros) -> Self {
        let meter = Self::share(spent, cap);
        Self { tone: if meter.filled >= 80.0 { "warn" } else { "" }, ..meter }
    }
}

pub(crate) fn percent(part: i64, whole: i64) -> f64 {
    (100.0 * part as f64 / whole.max(1) as f64).clamp(0.0, 100.0)
}
