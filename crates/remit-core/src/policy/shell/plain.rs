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

#[cfg(test)]
mod tests {
    use super::super::{Line, Reader, Word};

    #[test]
    fn a_plain_line_reads_as_it_does_with_the_parser() {
        const PARTS: &str = "ls|git|push|cd|sub|env|sh|-c|eval|A=1|PATH=x|'a b'|\"$x\"|$x|${x:-y}|*.rs|{a,b}|~/x|\\;|é|`pwd`|#|\
            $'\\x41'|$((1+2))|>|>>|<|2>&1|&>|<<<|&&|&&|;|;|&|\n|\\\n|<<E\nbody $x\nE\n|[|]|export|time";
        let parts: Vec<_> = PARTS.split('|').chain(["|", "||"]).collect();
        let (mut random, mut compared) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..20_000 {
            let words = (0..random.usize(1..8)).map(|_| parts[random.usize(..parts.len())]);
            let text = words.collect::<Vec<_>>().join(" ");
            if !Reader::new(&mut Line::default(), &text, None).plain() {
                continue;
            }
            let parsed = Line { always_parse: true, ..Line::default() }.split(&text).unwrap();
            // The grammar fails on some valid lines, which the plain reader has no need to give up.
            if !parsed.commands.iter().any(|command| command.words == [Word::unknown()]) {
                assert_eq!(Line::default().split(&text).unwrap(), parsed, "{text:?}");
                compared += 1;
            }
        }
        assert!(compared > 5_000, "only {compared} lines were compared");
    }
}
