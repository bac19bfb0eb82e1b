//! Charts over time, as SVG. Positions are percentages, so they fit any width and their text keeps its size.

use maud::{Markup, html};
use serde_json::json;

use super::view::View;
use crate::model::{Figure, Millis, Time};

/// The stylesheet has this many colours, and one more for the rest.
pub(super) const COLOURS: usize = 7;
const MINUTE_STEPS: [i64; 13] = [1, 2, 5, 15, 30, 60, 180, 360, 720, 1440, 2880, 10_080, 20_160];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Style {
    Solid,
    Dashed,
    /// Filled down to the axis.
    Filled,
    /// Filled, on top of the stacked lines before it.
    Stacked,
    /// A bound, in the colour of the text.
    Limit,
}

pub(super) struct Line {
    pub name: String,
    pub colour: usize,
    pub style: Style,
    /// In order of time. Stacked lines all have the same times.
    pub points: Vec<(Time, f64)>,
}

impl Line {
    pub fn new(
        name: impl ToString,
        colour: usize,
        style: Style,
        points: impl IntoIterator<Item = (Time, f64)>,
    ) -> Self {
        Self { name: name.to_string(), colour, style, points: points.into_iter().collect() }
    }

    fn class(&self) -> String {
        let style = match self.style {
            Style::Solid => "solid",
            Style::Dashed => "dashed",
            Style::Filled => "filled",
            Style::Stacked => "stacked",
            Style::Limit => return "limit dashed".into(),
        };
        format!("c{} {style}", self.colour)
    }
}

pub(super) fn percent(part: f64) -> String {
    format!("{:.2}%", part * 100.0)
}

pub(super) fn time_axis((from, to): (Time, Time), y: u32) -> Markup {
    let length = (to - from).0.max(1);
    let steps = [1, 5, 15, 30]
        .map(|seconds| Millis::SECOND.times(seconds))
        .into_iter()
        .chain(MINUTE_STEPS.map(|it| Millis::MINUTE.times(it)));
    let step =
        steps.into_iter().find(|step| length / step.0 < 8).unwrap_or(Millis::DAY.times(length / 6 / Millis::DAY.0 + 1));
    let ticks =
        std::iter::successors(Some(from.next_multiple(step)), |time| Some(*time + step)).take_while(|time| *time < to);
    let label = |time: Time| {
        let pattern = match time.0 {
            millis if millis % Millis::DAY.0 == 0 => "%b %-d",
            _ if step < Millis::MINUTE => "%T",
            _ => "%R",
        };
        time.timestamp().strftime(pattern).to_string()
    };
    let placed =
        ticks.map(|time| (time, (time - from).0 as f64 / length as f64)).filter(|(_, x)| (0.02..0.98).contains(x));
    html! { g.ticks { @for (time, x) in placed { text x=(percent(x)) y=(y) { (label(time)) } } } }
}

/// A round number at or above the highest value, with round halves.
fn ceiling(highest: f64) -> f64 {
    // Sizes are shown in binary units.
    let unit = if highest >= f64::from(1 << 26) { 1024f64.powf((highest.log2() / 10.0).floor()) } else { 1.0 };
    let power = unit * 10f64.powf((highest.max(1.0) / unit).log10().floor());
    [1.0, 1.2, 1.6, 2.0, 3.0, 4.0, 5.0, 6.0, 8.0]
        .map(|it| it * power)
        .into_iter()
        .find(|top| *top >= highest)
        .unwrap_or(10.0 * power)
}

/// The script adds the values on hover, the zoom by dragging, and the click that goes to a moment.
pub(super) fn chart(view: &View<'_>, title: &Markup, height: u32, lines: &[Line]) -> Markup {
    let (mut floor, mut shapes) = (Vec::<f64>::new(), Vec::new());
    for line in lines {
        let mut points = line.points.clone();
        if line.style == Style::Stacked {
            floor.resize(points.len(), 0.0);
            for ((_, value), below) in points.iter_mut().zip(&mut floor) {
                *below += *value;
                *value = *below;
            }
        }
        shapes.push((line, points));
    }
    let values = shapes.iter().flat_map(|(_, points)| points).map(|(_, value)| *value);
    let top = ceiling(values.filter(|value| value.is_finite()).fold(0.0, f64::max));
    let path = |style: Style, points: &[(Time, f64)]| {
        let corner = |time: Time, value: f64| {
            format!("{:.1},{:.1} ", view.place(time) * 1000.0, (1.0 - value / top).max(0.0) * 1000.0)
        };
        let ends = points.first().zip(points.last()).filter(|_| matches!(style, Style::Filled | Style::Stacked));
        let closing = ends.map(|(first, last)| corner(last.0, 0.0) + &corner(first.0, 0.0) + "Z").unwrap_or_default();
        format!("M{}{closing}", points.iter().map(|(time, value)| corner(*time, *value)).collect::<String>())
    };
    // Each stack is drawn from the axis, so the highest goes first.
    let stacked = shapes.iter().take_while(|(line, _)| line.style == Style::Stacked).count();
    shapes[..stacked].reverse();
    let shown = |line: &Line| {
        let points: Vec<_> = line.points.iter().map(|(time, value)| (time.0, Figure(*value).to_string())).collect();
        json!({"name": line.name, "look": line.class(), "points": points})
    };
    let (here, span) = (view.place(view.moment.time), (view.from.time, view.to.time));
    html! {
        figure.chart data-from=(span.0.0) data-to=(span.1.0) data-lines=(json!(lines.iter().map(shown).collect::<Vec<_>>())) {
            figcaption { (title) }
            p.legend { @for line in lines { span { span class={"key " (line.class())} {} (line.name) } } }
            svg.plot height=(height + 20) tabindex="0" role="img" aria-label="A chart. The arrow keys read its values, and Enter goes to that moment" {
                @for part in [0.0, 0.5, 1.0] {
                    @let y = f64::from(height) * (1.0 - part);
                    line.grid x1="0" x2="100%" y1=(y) y2=(y) {}
                    text.value x="-6" y=(y + 4.0) { (Figure(top * part)) }
                }
                svg height=(height) viewBox="0 0 1000 1000" preserveAspectRatio="none" {
                    @for (line, points) in shapes.iter().filter(|(_, points)| !points.is_empty()) {
                        path class=(line.class()) d=(path(line.style, points)) {}
                    }
                }
                @if view.is_past && (0.0..=1.0).contains(&here) { line.here x1=(percent(here)) x2=(percent(here)) y1="0" y2=(height) {} }
                rect.cursor height=(height) width="0" {}
                (time_axis(span, height + 16))
            }
        }
    }
}
