//! `omr inspect`: the regions that a built program carries.

use crate::error::{Code, Context, Error, Result};
use crate::terminal::{print, printable};
use object::{Object, ObjectSection};
use omr_abi::bundle;
use omr_abi::bundle::{Bundle, Content, Split, SymbolKind};
use omr_abi::symbols::BUNDLE_SECTION;
use omr_abi::variant::Variant;
use serde::Serialize;
use std::fmt::Write as _;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// What to inspect, and how to show it.
#[derive(clap::Args)]
pub struct Options {
    /// A program, shared library or object file
    program: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Also write each mapper and reducer to this folder, as an object file or PTX
    #[arg(long, value_name = "DIR")]
    extract: Option<PathBuf>,
}

#[derive(Serialize)]
struct Report {
    regions: Vec<Region>,
}

#[derive(Default, Serialize)]
struct Region {
    region: String,
    /// Why it runs as plain OpenMP.
    fallback: Option<String>,
    split: Option<&'static str>,
    variants: Vec<&'static str>,
    modules: Vec<Module>,
    features: Vec<String>,
    library_calls: Vec<String>,
}

#[derive(Serialize)]
struct Module {
    role: &'static str,
    variant: &'static str,
    bytes: usize,
    /// Where `--extract` put it.
    file: Option<String>,
}

/// Prints the report.
pub fn main(options: &Options) -> ExitCode {
    crate::error::finish(inspect(options))
}

fn inspect(options: &Options) -> Result<()> {
    let bundles = read(&options.program)?;
    if let Some(folder) = &options.extract {
        std::fs::create_dir_all(folder).context(format_args!("create {}", folder.display()))?;
    }
    let regions =
        bundles.iter().enumerate().map(|(index, bundle)| describe(index, bundle, options.extract.as_deref()));
    let report = Report { regions: regions.collect::<Result<_>>()? };
    let text = if options.json {
        serde_json::to_string_pretty(&report).unwrap_or_default() + "\n"
    } else {
        as_text(&report)
    };
    print(text)
}

pub(crate) fn read(path: &Path) -> Result<Vec<Bundle>> {
    let bytes = std::fs::read(path).context(format_args!("read {}", path.display()))?;
    let unreadable = |cause: &dyn std::fmt::Display| {
        let text = format!(
            "cannot inspect {}: {cause}; name a program or library that this OpenMR built",
            path.display()
        );
        Error::new(Code::NotAProgram, text)
    };
    let file = object::File::parse(bytes.as_slice()).map_err(|cause| unreadable(&cause))?;
    let mut bundles = Vec::new();
    for section in file.sections().filter(|section| section.name() == Ok(BUNDLE_SECTION)) {
        let data = section.data().map_err(|cause| unreadable(&cause))?;
        bundles.extend(Bundle::decode_all(data).map_err(|cause| unreadable(&cause))?);
    }
    // The link step's bundle supersedes its file's placeholder.
    bundles.sort_by_key(|Bundle { place, content, .. }| {
        (place.file.clone(), place.line, place.id.clone(), *content == Content::AwaitingLink)
    });
    bundles.dedup_by(|later, earlier| later.place.id == earlier.place.id);
    Ok(bundles)
}

fn describe(index: usize, bundle: &Bundle, folder: Option<&Path>) -> Result<Region> {
    let region = bundle.place.to_string();
    let code = match &bundle.content {
        Content::Code(code) => code,
        Content::Refused(reason) => {
            return Ok(Region { region, fallback: Some(reason.to_string()), ..Region::default() });
        }
        Content::AwaitingLink => {
            let fallback = Some("it calls into other files, and is yet to be linked by omr-cc".into());
            return Ok(Region { region, fallback, ..Region::default() });
        }
    };
    let module = |role: &'static str, variant: &'static str, object: &bundle::Object| {
        let source = bundle.place.file.rsplit('/').next().unwrap_or_default();
        let extension = if variant == Variant::Nvptx64.name() { "ptx" } else { "o" };
        let path = folder.map(|folder| {
            folder.join(format!("{index}-{source}-{}.{role}.{variant}.{extension}", bundle.place.line))
        });
        if let Some(path) = &path {
            std::fs::write(path, &object.0).context(format_args!("write {}", path.display()))?;
        }
        Ok(Module {
            role,
            variant,
            bytes: object.0.len(),
            file: path.map(|path| path.to_string_lossy().into_owned()),
        })
    };
    let mappers = code.mappers.iter().map(|(variant, object)| module("mapper", variant.name(), object));
    let libraries = code.symbols.iter().filter(|symbol| matches!(symbol.kind, SymbolKind::Library { .. }));
    Ok(Region {
        region,
        fallback: None,
        split: Some(if code.traits.split == Split::Team { "team" } else { "loop" }),
        variants: code.mappers.iter().map(|(variant, _)| variant.name()).collect(),
        modules: mappers.chain([module("reducer", "x86-64", &code.reducer)]).collect::<Result<_>>()?,
        features: code.features.clone(),
        library_calls: libraries.map(|symbol| symbol.name.clone()).collect(),
    })
}

fn as_text(report: &Report) -> String {
    let mut text = String::from(if report.regions.is_empty() { "no tagged regions\n" } else { "" });
    for region in &report.regions {
        let _ = match (&region.fallback, region.split) {
            (Some(reason), _) => {
                writeln!(text, "{}: runs as plain OpenMP: {}", printable(&region.region), printable(reason))
            }
            (_, split) => {
                writeln!(text, "{}: split by {}", printable(&region.region), split.unwrap_or_default())
            }
        };
        for Module { role, variant, bytes, file } in &region.modules {
            let file = file.as_ref().map(|file| format!("  {}", printable(file))).unwrap_or_default();
            let _ = writeln!(text, "  {role:<8}{variant:<10}{bytes:>8} bytes{file}");
        }
        for (label, items) in [("needs", &region.features), ("calls", &region.library_calls)] {
            if !items.is_empty() {
                let _ = writeln!(text, "  {label:<8}{}", printable(&items.join(", ")));
            }
        }
    }
    text
}
