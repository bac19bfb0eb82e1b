//! The charts and tables that the console and a report share. `chart.css` has the look of the charts.

pub mod bars;
pub mod chart;
pub mod table;
pub mod usage;
