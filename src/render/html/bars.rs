//! Charts of horizontal bars, each with its value beside it.

use maud::{Markup, html};

use super::chart::percent;

/// The part of the width that the longest bar takes. The rest is for its text.
const LONGEST_BAR: f64 = 0.86;
const BAR_HEIGHT: usize = 11;
const BAR_PITCH: usize = 13;

/// One bar.
pub struct Bar {
    /// The length, on the one scale of all bars of the chart.
    pub value: f64,
    /// The value in words.
    pub text: String,
}

/// Two figures of one thing, such as what a queue got and what it was due.
pub struct BarPair {
    /// What the figures are of.
    pub name: String,
    /// The first is drawn solid and the second hollow, so that they differ without colour.
    pub bars: [Bar; 2],
}

/// A chart with two bars for each name. `legend` says what the two are.
pub fn paired_bars(title: &Markup, legend: [&str; 2], pairs: &[BarPair]) -> Markup {
    let longest = pairs.iter().flat_map(|pair| &pair.bars).map(|bar| bar.value).fold(f64::MIN_POSITIVE, f64::max);
    html! {
        figure.bars {
            figcaption { (title) }
            p.legend { @for (index, name) in legend.iter().enumerate() { span { span.key.c0.hollow[index == 1] {} (name) } } }
            dl { @for pair in pairs {
                dt { (pair.name) }
                dd { svg height=(2 * BAR_PITCH) { @for (index, bar) in pair.bars.iter().enumerate() {
                    @let width = percent(bar.value / longest * LONGEST_BAR);
                    rect.c0.hollow[index == 1] y=(index * BAR_PITCH + 1) width=(width) height=(BAR_HEIGHT) {}
                    text x=(width) dx="5" y=(index * BAR_PITCH + BAR_HEIGHT) { (bar.text) }
                } } }
            } }
        }
    }
}
