//! Exit codes, which scripts may rely on.

use remit_core::{Code, task::Status};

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
