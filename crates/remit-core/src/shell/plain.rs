//! Most lines are simple commands joined by operators. Reading those needs no syntax tree, which is slow to build.

use super::Reader;

impl Reader<'_> {
    /// Reads the script if it is of that kind, and says whether it was.
    pub(super) fn plain(&mut self) -> bool {
        let mut needs_command = false;
        while !self.lost && self.line.spend(0) {
            self.gap();
            let start = self.at;
            if start == self.text.len() {
                return !needs_command && !self.lost;
            }
            self.simple();
            if self.at == start {
                return false;
            }
            let operator = ["&&", "||", "|&", "|", ";", "&"].into_iter().find(|operator| self.eat(operator));
            needs_command = operator.is_some_and(|operator| !matches!(operator, ";" | "&"));
            self.line.flow.token(operator.unwrap_or(";"));
        }
        self.line.excess.is_some()
    }
}
