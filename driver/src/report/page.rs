//! The report as one page, which has no script and loads nothing.

use super::regions::Region;
use super::{advice, lanes};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use omr_stats::phases::Phases;
use omr_stats::words::{counted, duration};
use omr_stats::{Line, TimedSpan};

/// Of a region's entries, so many of the longest get a timeline, and so many of those with trouble.
const LONGEST: usize = 2;
const TROUBLED: usize = 6;
const TICKS: u32 = 5;
const TIMELINE_PIXELS: usize = 480;

pub fn render(title: &str, regions: &[Region<'_>]) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { "OpenMR: " (title) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                h1 { "Where the time went" }
                p.quiet { (title) ": " (counted(regions.len() as u64, "region", "regions")) ", the longest first. Point at a bar for its tasks." }
                @for region in regions { (section(region)) }
            }
        }
    };
    page.into_string()
}

fn percent(share: f64) -> String {
    format!("{:.3}%", 100.0 * share)
}

fn section(region: &Region<'_>) -> Markup {
    let shown = shown_entries(region);
    html! {
        section {
            h2 { (region.name) }
            p.quiet { (region.summary()) }
            (phases(&region.phases))
            @if let Some(advice) = advice::on(region) { p.advice { b { "Advice: " } (advice) } }
            @for &index in &shown {
                @let entry = region.entries[index];
                h3 { "Entry " (index + 1) " of " (region.entries.len()) span.quiet { " · " (duration(entry.seconds)) " · " (entry.engine) } }
                (timeline(entry))
            }
            @if !shown.is_empty() {
                ul.legend {
                    @for (class, name) in [("compute", "tasks"), ("transfer", "waiting for or returning data"), ("lost", "lost"), ("retry", "retry"), ("copy", "copy of a straggler's")] {
                        li { i class=(class) {} (name) }
                    }
                }
            }
        }
    }
}

fn phases(phases: &Phases) -> Markup {
    html! {
        div.phases { @for (name, seconds) in phases.named() { i class=(name) style={"width:" (percent(phases.share(seconds)))} {} } }
        ul.legend {
            @for (name, seconds) in phases.named() {
                li { i class=(name) {} (name) " " b { (format!("{:.0}%", 100.0 * phases.share(seconds))) } " " span.quiet { (duration(seconds)) } }
            }
        }
    }
}

fn shown_entries(region: &Region<'_>) -> Vec<usize> {
    let mut all: Vec<usize> =
        (0..region.entries.len()).filter(|&index| !region.entries[index].spans.is_empty()).collect();
    all.sort_by(|&a, &b| region.entries[b].seconds.total_cmp(&region.entries[a].seconds));
    let troubled =
        all.iter().filter(|&&index| region.entries[index].spans.iter().any(|span| span.lost)).take(TROUBLED);
    let mut shown: Vec<usize> = all.iter().take(LONGEST).chain(troubled).copied().collect();
    shown.sort_unstable();
    shown.dedup();
    shown
}

fn timeline(entry: &Line) -> Markup {
    let machines = lanes::of(entry);
    let height = (TIMELINE_PIXELS / machines.iter().map(Vec::len).sum::<usize>().max(1)).clamp(2, 20);
    html! {
        div.timeline {
            @for (machine, lanes) in entry.machines.iter().zip(&machines) {
                div.node { (machine.name) }
                svg role="img" aria-label={"Tasks of " (machine.name)} height=(height * lanes.len().max(1)) {
                    @for (row, lane) in lanes.iter().enumerate() {
                        @for span in lane { (bar(span, entry.seconds, row * height, height - 1)) }
                    }
                }
            }
            div {}
            div.axis.quiet { @for tick in 0..TICKS { span { (duration(entry.seconds * f64::from(tick) / f64::from(TICKS))) } } }
        }
    }
}

/// A span's waits are drawn together, at its start.
fn bar(span: &TimedSpan, seconds: f64, y: usize, height: usize) -> Markup {
    let scale = |time: f64| percent(time / seconds.max(f64::MIN_POSITIVE));
    let (taken, kind) = (span.to - span.from, lanes::kind(span));
    html! {
        g {
            title { (lanes::label(span)) ": " (duration(taken)) @if span.compute > 0.0 { ", " (duration(span.compute)) " computing" } }
            rect.span.(kind) x=(scale(span.from)) y=(y) width=(scale(taken)) height=(height) {}
            @if !span.lost && kind != "transfer" && taken - span.compute > seconds / 1000.0 {
                rect.transfer x=(scale(span.from)) y=(y) width=(scale(taken - span.compute)) height=(height) {}
            }
        }
    }
}
