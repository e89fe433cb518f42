//! Freshness and the embargo, with time passed in.

use std::time::Duration;

use robots_policy::{Access, Answer, Failure, Standing, Timestamp};

fn minute(minutes: u64) -> Timestamp {
    Timestamp::ZERO + Duration::from_mins(minutes)
}

#[test]
fn statuses_have_their_meanings() {
    use Answer::{Failure, NoRules, Redirect, Rules};
    let statuses = [200, 204, 301, 401, 404, 429, 500, 503, 999];
    assert_eq!(
        statuses.map(Answer::of_status),
        [Rules, Rules, Redirect, NoRules, NoRules, Failure, Failure, Failure, Failure]
    );
}

#[test]
fn rules_are_fresh_for_one_to_twenty_four_hours() {
    for (max_age, minutes) in [(None, 1440), (Some(0), 60), (Some(90), 90), (Some(9999), 1440)] {
        let mut access = Access::Unknown;
        access.succeed((), minute(0), max_age.map(Duration::from_mins));
        assert_eq!(access.standing(minute(minutes - 1)), Standing::Fresh(&()));
        assert_eq!(access.standing(minute(minutes)), Standing::Stale);
    }
}

#[test]
fn embargo_falls_back_after_twelve_hours_and_for_thirty_days() {
    let (mut with_copy, mut without) = (Access::Known { rules: (), until: minute(0) }, Access::<()>::Unknown);
    for at in [0, 600] {
        with_copy.fail(Failure::Status, minute(at), None);
        without.fail(Failure::Challenge, minute(at), None);
    }
    let paused = Standing::Paused { until: minute(720) };
    for (at, with, bare) in [
        (0, paused, paused),
        (719, paused, paused),
        (720, Standing::LastGood(&()), Standing::Unreachable),
        (30 * 1440, Standing::LastGood(&()), Standing::Unreachable),
        (30 * 1440 + 1, Standing::Unreachable, Standing::Unreachable),
    ] {
        assert_eq!(
            (with_copy.standing(minute(at)), without.standing(minute(at))),
            (with, bare),
            "minute {at}"
        );
    }
    without.succeed((), minute(601), None);
    assert_eq!(without.standing(minute(601)), Standing::Fresh(&()));
}

#[test]
fn retries_double_up_to_an_hour_and_never_precede_retry_after() {
    let mut access = Access::<()>::Unknown;
    let waits = [(); 12].map(|()| {
        access.fail(Failure::Network, minute(0), None);
        (access.refresh_at() - minute(0)).as_secs()
    });
    assert_eq!(waits, [5, 10, 20, 40, 80, 160, 320, 640, 1280, 2560, 3600, 3600]);
    assert_eq!(access.pauses_host_until(), None);
    access.fail(Failure::Status, minute(0), Some(Duration::from_hours(5)));
    assert_eq!((access.refresh_at(), access.pauses_host_until()), (minute(300), Some(minute(720))));
}
