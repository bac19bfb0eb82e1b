//! Charts over time, as SVG. Positions are percentages, so that a chart fits any width and its text keeps its size.

use jiff::{civil, tz::TimeZone};
use maud::{Markup, html};
use serde_json::{Value, json};

use crate::{
    api::Span,
    model::{Figure, Millis, Time},
};

/// How many series can have a colour of their own. The stylesheet has one more colour, for all the others.
pub const COLOURS: usize = 7;
/// The width and the height of the coordinate system in which paths are drawn.
const VIEW_BOX: f64 = 1000.0;
const MAX_TICKS: i64 = 8;
const TICK_SECONDS: [i64; 4] = [1, 5, 15, 30];
const TICK_MINUTES: [i64; 13] = [1, 2, 5, 15, 30, 60, 180, 360, 720, 1440, 2880, 10_080, 20_160];
const MIN_POINTS_PER_SERIES: i64 = 12;
const MAX_POINTS_PER_SERIES: i64 = 280;
/// The points that all series of a page share.
const MAX_POINTS_PER_PAGE: i64 = 60_000;

/// The range of a chart, and what its reader can do with it.
#[derive(Clone, Copy)]
pub struct ChartFrame<'a> {
    /// The time at the left edge.
    pub from: Time,
    /// The time at the right edge.
    pub to: Time,
    /// The zone of the labels.
    pub zone: &'a TimeZone,
    /// A moment to mark with a line.
    pub marked: Option<Time>,
    /// Whether the page has `console.js`, which adds the tooltips, the zoom by dragging, and the click on a moment.
    pub is_interactive: bool,
}

impl ChartFrame<'_> {
    /// Where a time is in the range, from 0 at its start to 1 at its end.
    pub fn position(self, time: Time) -> f64 {
        (time - self.from).0 as f64 / (self.to - self.from).0.max(1) as f64
    }

    /// The times at which to draw a value that is known for any time, up to `until`.
    pub fn sample_times(self, until: Time) -> Vec<Time> {
        let Span(step) = self.history_step(1);
        let times = std::iter::successors(Some(self.from), |time| Some(*time + step));
        times.take_while(|time| *time < until).chain([until]).collect()
    }

    /// The time between two points of a history over the range. With many series, each gets fewer points.
    pub fn history_step(self, series_count: usize) -> Span {
        let points =
            (MAX_POINTS_PER_PAGE / series_count.max(1) as i64).clamp(MIN_POINTS_PER_SERIES, MAX_POINTS_PER_SERIES);
        let step = Millis((self.to - self.from).0 / points + 1);
        if step > Millis::MINUTE { Span(Millis::MINUTE.times(step.0 / Millis::MINUTE.0 + 1)) } else { Span(step) }
    }
}

/// How a series is drawn.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SeriesStyle {
    /// A line.
    Solid,
    /// A dashed line.
    Dashed,
    /// Filled down to the axis.
    Filled,
    /// Filled, on top of the stacked series before it. Stacked series come first, and all have the same times.
    Stacked,
    /// A bound, dashed in the colour of the text.
    Limit,
}

/// One line or area of a chart.
pub struct ChartSeries {
    name: String,
    colour: usize,
    style: SeriesStyle,
    points: Vec<(Time, f64)>,
    /// Whether each value is the highest since the point before, and not that of its own time.
    has_peaks: bool,
}

impl ChartSeries {
    /// A series from points in order of time. `colour` is at most [`COLOURS`].
    pub fn new(
        name: impl ToString,
        colour: usize,
        style: SeriesStyle,
        points: impl IntoIterator<Item = (Time, f64)>,
    ) -> Self {
        Self { name: name.to_string(), colour, style, points: points.into_iter().collect(), has_peaks: false }
    }

    /// Says that each value is the highest since the point before.
    pub fn of_peaks(self) -> Self {
        Self { has_peaks: true, ..self }
    }

    /// Gives the series another colour.
    pub fn set_colour(&mut self, colour: usize) {
        self.colour = colour;
    }

    fn css_class(&self) -> String {
        let style = match self.style {
            SeriesStyle::Solid => "solid",
            SeriesStyle::Dashed => "dashed",
            SeriesStyle::Filled => "filled",
            SeriesStyle::Stacked => "stacked",
            SeriesStyle::Limit => return "limit dashed".into(),
        };
        format!("c{} {style}", self.colour)
    }

    /// What `console.js` needs to show the values under the pointer.
    fn tooltip_data(&self) -> Value {
        let points: Vec<_> = self.points.iter().map(|(time, value)| (time.0, Figure(*value).to_string())).collect();
        json!({"name": self.name, "look": self.css_class(), "peaks": self.has_peaks, "points": points})
    }
}

/// A series with the heights at which it is drawn. For a stacked series, they include all that is below it.
struct Outline<'a> {
    series: &'a ChartSeries,
    points: Vec<(Time, f64)>,
}

impl Outline<'_> {
    fn svg_path(&self, frame: ChartFrame<'_>, top: f64) -> String {
        let corner = |time: Time, value: f64| {
            format!("{:.1},{:.1} ", frame.position(time) * VIEW_BOX, (1.0 - value / top).max(0.0) * VIEW_BOX)
        };
        let mut path = String::from("M");
        for (time, value) in &self.points {
            path += &corner(*time, *value);
        }
        if matches!(self.series.style, SeriesStyle::Filled | SeriesStyle::Stacked)
            && let Some((start, _)) = self.points.first()
            && let Some((end, _)) = self.points.last()
        {
            path += &format!("{}{}Z", corner(*end, 0.0), corner(*start, 0.0));
        }
        path
    }
}

/// A chart of some series over a range of time.
pub fn chart(frame: ChartFrame<'_>, title: &Markup, height: u32, all_series: &[ChartSeries]) -> Markup {
    let outlines = outlines(all_series);
    let values = outlines.iter().flat_map(|outline| &outline.points).map(|(_, value)| *value);
    let top = axis_top(values.filter(|value| value.is_finite()).fold(0.0, f64::max));
    let tooltips = frame.is_interactive.then(|| all_series.iter().map(ChartSeries::tooltip_data).collect::<Value>());
    let marked_x = frame.marked.map(|time| frame.position(time)).filter(|x| (0.0..=1.0).contains(x));
    let label = if frame.is_interactive {
        "A chart. The arrow keys read its values, and Enter goes to that moment"
    } else {
        "A chart over time"
    };
    html! {
        figure.chart data-from=(frame.from.0) data-to=(frame.to.0) data-lines=[tooltips] {
            figcaption { (title) }
            p.legend { @for series in all_series { span { span class={"key " (series.css_class())} {} (series.name) } } }
            svg.plot height=(height + 20) tabindex=[frame.is_interactive.then_some(0)] role="img" aria-label=(label) {
                @for fraction in [0.0, 0.5, 1.0] {
                    @let y = f64::from(height) * (1.0 - fraction);
                    line.grid x1="0" x2="100%" y1=(y) y2=(y) {}
                    text.value x="-6" y=(y + 4.0) { (Figure(top * fraction)) }
                }
                svg height=(height) viewBox={"0 0 " (VIEW_BOX) " " (VIEW_BOX)} preserveAspectRatio="none" {
                    @for outline in outlines.iter().filter(|outline| !outline.points.is_empty()) {
                        path class=(outline.series.css_class()) d=(outline.svg_path(frame, top)) {}
                    }
                }
                @if let Some(x) = marked_x { line.here x1=(percent(x)) x2=(percent(x)) y1="0" y2=(height) {} }
                @if frame.is_interactive { rect.cursor height=(height) width="0" {} }
                (time_axis(frame.from, frame.to, frame.zone, height + 16))
            }
        }
    }
}

/// The outlines of some series, in the order in which they are drawn.
fn outlines(all_series: &[ChartSeries]) -> Vec<Outline<'_>> {
    let mut stack_heights = Vec::new();
    let mut outlines = Vec::new();
    for series in all_series {
        let mut points = series.points.clone();
        if series.style == SeriesStyle::Stacked {
            stack_heights.resize(points.len(), 0.0);
            for ((_, value), stack_height) in points.iter_mut().zip(&mut stack_heights) {
                *stack_height += *value;
                *value = *stack_height;
            }
        }
        outlines.push(Outline { series, points });
    }
    // Each stacked area is filled from the axis, so the highest must be drawn first.
    let stacked = all_series.iter().take_while(|series| series.style == SeriesStyle::Stacked).count();
    outlines[..stacked].reverse();
    outlines
}

/// The top of a value axis: a round number at or above the highest value, whose half is round too.
fn axis_top(highest: f64) -> f64 {
    // A value this large is a size in bytes, which is shown in binary units.
    let unit = if highest >= f64::from(1 << 26) { 1024f64.powf((highest.log2() / 10.0).floor()) } else { 1.0 };
    let magnitude = unit * 10f64.powf((highest.max(1.0) / unit).log10().floor());
    let round_numbers = [1.0, 1.2, 1.6, 2.0, 3.0, 4.0, 5.0, 6.0, 8.0].map(|factor| factor * magnitude);
    round_numbers.into_iter().find(|top| *top >= highest).unwrap_or(10.0 * magnitude)
}

/// The labels of a time axis, at the height `y`.
pub fn time_axis(from: Time, to: Time, zone: &TimeZone, y: u32) -> Markup {
    let length = Millis((to - from).0.max(1));
    let step = tick_step(length);
    let offset = |time: Time| Millis::SECOND.times(zone.to_offset(time.timestamp()).seconds().into());
    let round_local_times =
        std::iter::successors(Some((from + offset(from)).next_multiple(step)), |time| Some(*time + step));
    let ticks = round_local_times.map(|local| local - offset(local - offset(from)));
    html! {
        g.ticks {
            @for time in ticks.take_while(|time| *time < to) {
                @let x = (time - from).0 as f64 / length.0 as f64;
                // A label at the very edge would be cut off.
                @if (0.02..0.98).contains(&x) { text x=(percent(x)) y=(y) { (tick_label(zone.to_datetime(time.timestamp()), step)) } }
            }
        }
    }
}

/// The shortest round time between two ticks that keeps their labels apart.
fn tick_step(length: Millis) -> Millis {
    let seconds = TICK_SECONDS.map(|seconds| Millis::SECOND.times(seconds));
    let minutes = TICK_MINUTES.map(|minutes| Millis::MINUTE.times(minutes));
    let step = seconds.into_iter().chain(minutes).find(|step| length.0 / step.0 < MAX_TICKS);
    step.unwrap_or(Millis::DAY.times(length.0 / 6 / Millis::DAY.0 + 1))
}

fn tick_label(time: civil::DateTime, step: Millis) -> String {
    let pattern = if time.time() == civil::Time::midnight() {
        "%b %-d"
    } else if step < Millis::MINUTE {
        "%T"
    } else {
        "%R"
    };
    time.strftime(pattern).to_string()
}

/// A fraction from 0 to 1, as an SVG length.
pub fn percent(fraction: f64) -> String {
    format!("{:.2}%", fraction * 100.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_axis_ends_at_a_round_number() {
        let gibibyte = f64::from(1 << 30);
        for (highest, top) in [(0.0, 1.0), (7.0, 8.0), (81.0, 100.0), (110.0, 120.0), (3.5 * gibibyte, 4.0 * gibibyte)]
        {
            assert_eq!(axis_top(highest), top, "{highest}");
        }
    }

    #[test]
    fn stacked_series_add_up_and_the_highest_is_drawn_first() {
        let series = |style, value| ChartSeries::new("", 0, style, [(Time(0), value)]);
        let all =
            [series(SeriesStyle::Stacked, 1.0), series(SeriesStyle::Stacked, 2.0), series(SeriesStyle::Limit, 5.0)];
        let heights: Vec<f64> = outlines(&all).iter().map(|outline| outline.points[0].1).collect();
        assert_eq!(heights, [3.0, 1.0, 5.0]);
    }
}
