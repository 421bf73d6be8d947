//! The process's `metrics` recorder: Prometheus's, with histograms that take counts in bulk.
//!
//! Workers count into buckets of their own, and a scrape passes on each bucket's count with
//! `record_many`. The stock histogram would store every one of those samples, millions a scrape.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use metrics::{
    Counter, Gauge, Histogram, HistogramFn, Key, KeyName, Metadata, Recorder, SharedString, Unit,
};
use metrics_exporter_prometheus::formatting::{
    write_help_line, write_metric_line, write_type_line,
};
use metrics_exporter_prometheus::{
    LabelSet, PrometheusBuilder, PrometheusHandle, PrometheusRecorder,
};
use parking_lot::Mutex;

/// How many bounds every histogram of time has.
pub(crate) const TIME_BOUNDS: usize = 28;

/// The upper bound of a bucket of time. They are the pool's own, so that no count is split.
pub(crate) const fn bound_nanos(bucket: usize) -> u64 {
    250 << bucket
}

/// A histogram of anything but time has the powers of two up to this many as its bounds.
const COUNT_BOUNDS: u32 = 16;

#[derive(Default)]
struct Family {
    help: SharedString,
    series: BTreeMap<Key, Arc<Buckets>>,
}

type Families = Arc<Mutex<BTreeMap<String, Family>>>;

struct Buckets {
    bounds: Vec<f64>,
    /// The count in each bucket and past the last, and the sum of the values.
    totals: Mutex<(Vec<u64>, f64)>,
}

struct BulkRecorder {
    stock: PrometheusRecorder,
    histograms: Families,
}

/// Renders what has been recorded.
pub(super) struct Exposition {
    stock: PrometheusHandle,
    histograms: Families,
}

impl Exposition {
    pub(super) fn install() -> io::Result<Self> {
        let stock = PrometheusBuilder::new().build_recorder();
        let exposition = Self { stock: stock.handle(), histograms: Families::default() };
        let recorder = BulkRecorder { stock, histograms: Arc::clone(&exposition.histograms) };
        metrics::set_global_recorder(recorder)
            .map_err(|error| io::Error::other(error.to_string()))?;
        Ok(exposition)
    }

    pub(super) fn render(&self) -> String {
        let mut text = self.stock.render();
        for (name, family) in self.histograms.lock().iter() {
            write_help_line(&mut text, name, None, None, &family.help);
            write_type_line(&mut text, name, None, None, "histogram");
            family.series.iter().for_each(|(key, buckets)| buckets.render(key, &mut text));
        }
        text
    }
}

impl Buckets {
    fn new(name: &str) -> Self {
        let bounds: Vec<f64> = if name.ends_with("_seconds") {
            (0..TIME_BOUNDS).map(|bucket| bound_nanos(bucket) as f64 / 1e9).collect()
        } else {
            (0..COUNT_BOUNDS).map(|power| f64::from(1 << power)).collect()
        };
        Self { totals: Mutex::new((vec![0; bounds.len() + 1], 0.0)), bounds }
    }

    fn render(&self, key: &Key, text: &mut String) {
        let (name, labels) = (key.name(), LabelSet::from_key_and_global(key, &Default::default()));
        let (counts, sum) = self.totals.lock().clone();
        let bounds = self.bounds.iter().map(f64::to_string).chain(["+Inf".to_owned()]);
        let mut total = 0;
        for (bound, count) in bounds.zip(counts) {
            total += count;
            write_metric_line(
                text,
                name,
                Some("bucket"),
                &labels,
                Some(("le", bound)),
                total,
                None,
            );
        }
        write_metric_line::<&str, _>(text, name, Some("sum"), &labels, None, sum, None);
        write_metric_line::<&str, _>(text, name, Some("count"), &labels, None, total, None);
    }
}

impl HistogramFn for Buckets {
    fn record(&self, value: f64) {
        self.record_many(value, 1);
    }

    fn record_many(&self, value: f64, count: usize) {
        let mut totals = self.totals.lock();
        totals.0[self.bounds.partition_point(|&bound| bound < value)] += count as u64;
        totals.1 += value * count as f64;
    }
}

impl Recorder for BulkRecorder {
    fn describe_counter(&self, key: KeyName, unit: Option<Unit>, help: SharedString) {
        self.stock.describe_counter(key, unit, help);
    }

    fn describe_gauge(&self, key: KeyName, unit: Option<Unit>, help: SharedString) {
        self.stock.describe_gauge(key, unit, help);
    }

    fn describe_histogram(&self, key: KeyName, _: Option<Unit>, help: SharedString) {
        self.histograms.lock().entry(key.as_str().to_owned()).or_default().help = help;
    }

    fn register_counter(&self, key: &Key, metadata: &Metadata<'_>) -> Counter {
        self.stock.register_counter(key, metadata)
    }

    fn register_gauge(&self, key: &Key, metadata: &Metadata<'_>) -> Gauge {
        self.stock.register_gauge(key, metadata)
    }

    fn register_histogram(&self, key: &Key, _: &Metadata<'_>) -> Histogram {
        let mut families = self.histograms.lock();
        let series = families.entry(key.name().to_owned()).or_default().series.entry(key.clone());
        Histogram::from_arc(Arc::<Buckets>::clone(
            series.or_insert_with(|| Arc::new(Buckets::new(key.name()))),
        ))
    }
}
