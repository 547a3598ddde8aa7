//! Exit codes, which scripts may rely on.

use remit_core::{Code, task::Status};

use crate::settings::variable;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exit {
    Done = 0,
    /// The task, a check or the command failed.
    Failed = 1,
    /// The command line or a file was refused. Clap uses the same code.
    Invalid = 2,
    /// A cap or a ceiling stopped the task.
    Budget = 3,
    NotFound = 4,
    /// The token is missing, wrong or not enough.
    Refused = 5,
    /// The server or its database is away. Trying again may work.
    Unavailable = 6,
    Cancelled = 130,
}

impl Exit {
    pub fn of(error: &anyhow::Error) -> Self {
        match error.downcast_ref::<remit_core::Error>().map(|error| error.code) {
            Some(Code::InvalidInput | Code::InvalidModel | Code::WindowUnavailable | Code::TooLarge) => Self::Invalid,
            Some(Code::BudgetExhausted | Code::InsufficientCredits) => Self::Budget,
            Some(Code::NotFound) => Self::NotFound,
            Some(Code::Unauthorized | Code::Forbidden) => Self::Refused,
            Some(Code::Unavailable | Code::RateLimited) => Self::Unavailable,
            _ => Self::Failed,
        }
    }
}

/// What to do next, where the API's own message cannot know that its reader has a command line.
pub fn advice(error: &anyhow::Error) -> Option<String> {
    const LISTED: &str = "agent task approval policy trigger connection capability workspace delivery member token";
    let remit_core::Error { code, message, details, .. } = error.downcast_ref()?;
    let noun = message.strip_prefix("there is no ").and_then(|rest| rest.split(' ').next()).unwrap_or_default();
    Some(match code {
        Code::NotFound if noun == "deliverable" => "`remit deliverable list AGENT` shows those that exist.".to_owned(),
        Code::NotFound if noun == "organisation" => "`remit admin orgs` shows those that exist.".to_owned(),
        Code::NotFound if noun == "route" => "REMIT_URL must be a server's address, with no path.".to_owned(),
        Code::NotFound if LISTED.split(' ').any(|listed| listed == noun) => {
            format!("`remit {noun} list` shows those that exist. REMIT_URL, or else --data, says where Remit looks.")
        }
        Code::Unauthorized if !message.starts_with("set ") => {
            "Check REMIT_TOKEN, or REMIT_ADMIN_TOKEN for `remit admin`. `remit token create` makes a new one."
                .to_owned()
        }
        Code::Forbidden if details.get("field").is_none() => {
            "Ask an admin to do it, or for a token with a higher role.".to_owned()
        }
        Code::TaskNotReplyable => "To tell a running task something, use `remit task steer`.".to_owned(),
        Code::Internal if variable("REMIT_URL").is_none() => "`remit doctor` checks this machine.".to_owned(),
        Code::Internal => "The server's log has the cause.".to_owned(),
        _ => return None,
    })
}

impl From<Status> for Exit {
    fn from(status: Status) -> Self {
        match status {
            Status::Done => Self::Done,
            Status::Braked | Status::BudgetExceeded => Self::Budget,
            Status::Cancelled => Self::Cancelled,
            _ => Self::Failed,
        }
    }
}
