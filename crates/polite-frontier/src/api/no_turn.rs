//! Why a turn has given no lease.

use std::time::Duration;

use crate::error::Error;
use crate::scheduler::report::Hold;
use crate::scheduler::turns::question::Rejection;
use crate::url::refusal::Refusal;

/// Why a [`Turn`](crate::Turn) has given no lease.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum NoTurn {
    /// robots.txt disallows the URL at this line.
    #[error("disallowed by line {0} of robots.txt")]
    Denied(u32),
    /// It is on the [blocklist](crate::Builder::blocklist).
    #[error("it is on the blocklist")]
    Blocked,
    /// It is no URL that can be crawled.
    #[error(transparent)]
    Refused(Refusal),
    /// Its origin has never answered, or may not be contacted, as described here.
    #[error("unreachable: {0}")]
    Unreachable(String),
    /// Its host could not be had within the longest wait.
    #[error("its host is {}", describe(*.hold, *.come_back_in))]
    Later {
        /// What holds the host back, or `None` if it is only busy.
        hold: Option<Hold>,
        /// How long until it is worth asking again. It is [`Duration::MAX`] if that is up to an operator.
        come_back_in: Duration,
    },
    /// The frontier has failed, or is closed.
    #[error(transparent)]
    Failed(#[from] Error),
}

fn describe(hold: Option<Hold>, come_back_in: Duration) -> String {
    let hold = hold.map_or("busy".to_owned(), |hold| hold.to_string());
    match come_back_in {
        Duration::MAX => hold,
        wait => format!("{hold}; come back in {} s", wait.as_secs_f64().ceil().max(1.0)),
    }
}

impl From<Rejection> for NoTurn {
    fn from(rejection: Rejection) -> Self {
        match rejection {
            Rejection::Denied(line) => Self::Denied(line),
            Rejection::Blocked => Self::Blocked,
            Rejection::TooManyOrigins => Self::Refused(Refusal::TooManyOrigins),
            Rejection::Unreachable(why) => Self::Unreachable(why),
            Rejection::Later { hold, wait } => Self::Later { hold, come_back_in: wait },
        }
    }
}
