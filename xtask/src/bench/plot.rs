//! Draws compile time against the size of the input.

use std::error::Error;
use std::path::Path;

use plotters::prelude::*;

/// Each series is a name, and pairs of kilobytes and milliseconds.
pub fn draw(path: &Path, series: &[(&str, Vec<(f64, f64)>)]) -> Result<(), Box<dyn Error>> {
    let points = || series.iter().flat_map(|(_, points)| points);
    let range = |of: fn(&(f64, f64)) -> f64| {
        let (least, most) =
            (points().map(of).fold(f64::MAX, f64::min), points().map(of).fold(0.0, f64::max));
        (least / 1.5..most * 1.5).log_scale()
    };
    let area = SVGBackend::new(path, (720, 440)).into_drawing_area();
    area.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&area)
        .margin(12)
        .x_label_area_size(40)
        .y_label_area_size(60)
        .build_cartesian_2d(range(|point| point.0), range(|point| point.1))?;
    let whole = |value: &f64| format!("{value:.0}");
    chart
        .configure_mesh()
        .max_light_lines(0)
        .x_label_formatter(&whole)
        .y_label_formatter(&whole)
        .x_desc("PTX, kB")
        .y_desc("CPU time, ms")
        .draw()?;
    for ((name, points), colour) in
        series.iter().zip([BLACK, RED, BLUE, CYAN, MAGENTA].iter().cycle())
    {
        let dots = points.iter().map(|&point| Circle::new(point, 3, colour.filled()));
        chart.draw_series(dots)?.label(*name).legend(|at| Circle::new(at, 3, colour.filled()));
    }
    let mut legend = chart.configure_series_labels();
    legend.position(SeriesLabelPosition::UpperLeft).background_style(WHITE).draw()?;
    Ok(area.present()?)
}
