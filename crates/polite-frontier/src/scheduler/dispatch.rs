//! Whose turn it is. It knows hosts only by number, and by what each asks for.
//!
//! [`turns::Dispatch`] is the way in. It moves a host's [`seat::Seat`], and tells the parts that keep lists and
//! counts of seats: the places in `ready`, the limits in `limits` and `addresses`, and the `leases`.

mod addresses;
mod domains;
pub(crate) mod leases;
mod limits;
mod line;
mod ready;
pub(crate) mod seat;
pub(crate) mod turns;
