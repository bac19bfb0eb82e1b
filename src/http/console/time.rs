//! The moment, the range and the time zone that a page's address asks for.

use jiff::tz::TimeZone;

use super::view::{Parameters, parse_parameter};
use crate::{
    api::{LogPoint, When, time_zone},
    http::problem::{ApiError, ApiResult},
    model::{Millis, Seq, Time},
    review::{Moment, Review},
};

const DEFAULT_RANGE: Millis = Millis::DAY.times(7);

/// What the parameters `at`, `from`, `to` and `tz` say.
pub(super) struct PageTime {
    pub moment: Moment,
    /// The moment as a query takes it. `None` is the present.
    pub at: Option<When>,
    /// The two ends of the range as a query takes them. An event stays an event, and any time is a fixed one.
    pub span: (When, When),
    /// Where those are in the log.
    pub points: (LogPoint, LogPoint),
    pub zone: TimeZone,
}

impl PageTime {
    pub fn read(review: &Review<'_>, query: &Parameters) -> ApiResult<Self> {
        let zone = match query.get("tz") {
            Some(name) => time_zone(name.trim()).map_err(|invalid| ApiError::in_field("tz", invalid))?,
            None => TimeZone::UTC,
        };
        let when = |key| Ok::<_, ApiError>(parse_parameter::<When>(query, key)?.map(|when| when.in_zone(&zone)));
        let at = when("at")?.filter(|at| *at != When::Ago(Millis::ZERO) && !is_in_future(at, review.now));
        let (from, to) = (when("from")?, when("to")?);
        let moment = review.moment(at.as_ref())?;
        let started = review.latest().started();
        if moment.time < started {
            return Err(ApiError::in_field("at", format!("this is before the log, which begins at {started}")));
        }
        let span = fixed_span(review, moment.time, from, to)?;
        let points = review.whole_span(Some(&span.0), Some(&span.1))?;
        Ok(Self { moment, at, span, points, zone })
    }
}

fn is_in_future(at: &When, now: Time) -> bool {
    matches!(at, When::Typed(text) if text.parse::<Time>().is_ok_and(|time| time > now))
}

/// By default the range is the last week, or the week around a moment before that. A log that has ended is shown whole.
fn fixed_span(review: &Review<'_>, moment: Time, from: Option<When>, mut to: Option<When>) -> ApiResult<(When, When)> {
    let default_length = review.is_live.then_some(DEFAULT_RANGE);
    if review.is_live && from.is_none() && to.is_none() && review.now - moment > DEFAULT_RANGE {
        to = Some(When::from(moment + Millis(DEFAULT_RANGE.0 / 2)));
    }
    let (start, end) = review.span(from.as_ref(), to.as_ref(), default_length)?;
    let from = from.or((start.seq == Seq(0)).then_some(When::Seq(Seq(0))));
    let fixed =
        |when: Option<When>, time: Time| when.filter(|when| matches!(when, When::Seq(_))).unwrap_or(time.into());
    Ok((fixed(from, start.time), fixed(to, end.time)))
}
