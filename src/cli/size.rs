use super::output::TableFormat;
use super::reading::{self, Reading};
use super::{Fallible, FlagValues};
use crate::device_code::cut::Shapes;
use crate::device_code::{BuildCode, sizes};
use crate::diagnostic::Problem;
use crate::gpu::{Target, arch_list};
use crate::input::{Exclusions, Extras};
use crate::parse::Depth;
use crate::prose;
use crate::report::size::{self, Cut, Sizes};

/// Show what each architecture and template costs in the package as it is shipped
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  cudagate size dist/ops-1.0.whl
  cudagate size dist/ops-1.0.whl --without '7.5 8.6'")]
pub(super) struct SizeArgs {
    /// Packages, files, folders or globs
    #[arg(required = true)]
    paths: Vec<String>,

    /// Say what dropping these images would save and lose, such as "7.5 9.0a compute_80"
    #[arg(long, value_name = "ARCHS", value_parser = arch_list::parse, allow_hyphen_values = true)]
    without: Vec<FlagValues<Target>>,

    #[arg(long, default_value = "text", ignore_case = true)]
    format: TableFormat,

    /// The number of templates in text and Markdown
    #[arg(long, value_name = "N", default_value_t = 10)]
    top: usize,

    #[command(flatten)]
    reading: Reading,
}

impl SizeArgs {
    pub fn run(self) -> Fallible {
        let mut dropped = self.without.concat();
        dropped.sort();
        dropped.dedup();
        let extras = Extras { weigh_without: Some(dropped.clone()), ..Extras::default() };
        let build =
            self.reading.to_depth(&self.paths, &Exclusions::default(), Depth::Classes, extras)?;
        let build = reading::whole(build, &self.paths)?;
        let archs = sizes::by_architecture(build.files());
        let present: Vec<Target> = archs.iter().filter_map(|arch| arch.target).collect();
        if let Some(absent) = dropped.iter().find(|target| !present.contains(target)) {
            let hint = format!("there are {}", prose::join(&present, " "));
            return Err(Problem::new(format!("there is no {absent} image to drop"))
                .with_hint(hint)
                .into());
        }
        let cut = (!dropped.is_empty()).then(|| Cut {
            effects: Shapes::of(&BuildCode::new(&build).files).effects(&dropped),
            dropped,
        });
        let total_bytes = build.opened.iter().map(|opened| opened.bytes).sum();
        let sizes = Sizes { total_bytes, archs, templates: sizes::by_template(build.files()), cut };
        Ok(self.format.print(|| sizes.document(self.top), |out| size::write_json(&sizes, out))?)
    }
}
