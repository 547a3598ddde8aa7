//! What the gate answers.

use std::ops::Range;

use crate::label::Label;

crate::keywords! {
    /// Ordered by strictness.
    pub enum Verdict {
        Allow = "allow",
        Approve = "approve",
        Deny = "deny",
    }
}

crate::keywords! {
    /// The gate's checks, in the order that it makes them.
    pub enum Stage {
        Budget = "budget",
        Surface = "surface",
        Schema = "schema",
        Mode = "mode",
        Policy = "policy",
        /// An earlier `task` decision, or autonomy, settled what the policy would have asked.
        Approval = "approval",
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Judgement {
    /// What happens to the call.
    pub verdict: Verdict,
    /// The verdict before autonomy or a remembered approval rewrote it.
    pub original: Verdict,
    pub stage: Stage,
    /// The deciding rule, such as `rules[3]` or `default`. None if the call was stopped before the policy.
    pub rule: Option<Label>,
    /// Why, in the policy's or Remit's words. It quotes nothing of the call, so the ledger may hold it.
    pub reason: Label,
    /// Why, for the model and for people. It may quote the call.
    pub explanation: String,
    /// With `approve`: each part of the call that asks.
    pub asks: Vec<Ask>,
    /// The normalised paths that were judged, then each directory that a `..` stepped out of.
    /// The sandbox checks them for links before it acts.
    pub paths: Vec<String>,
}

impl Judgement {
    /// A denial that no rule made.
    pub(crate) fn denial(stage: Stage, reason: Label, explanation: String) -> Self {
        let verdict = Verdict::Deny;
        Self { verdict, original: verdict, stage, rule: None, reason, explanation, asks: Vec::new(), paths: Vec::new() }
    }

    /// Answers what the policy asked, without a person.
    pub(crate) fn settled(self, verdict: Verdict, reason: Label) -> Self {
        let explanation = format!("{}; {reason}", self.explanation);
        Self { verdict, stage: Stage::Approval, reason, explanation, asks: Vec::new(), ..self }
    }
}

/// One action that needs a person.
#[derive(Clone, Debug, PartialEq)]
pub struct Ask {
    pub rule: Label,
    /// What a `task` decision remembers with the rule: the command, path or tool that was shown.
    pub subject: String,
    /// Where the action stands in a shell line, in bytes.
    pub span: Option<Range<usize>>,
}
