//! Peak memory must not grow with tokens × vocabulary.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use candle_core::Tensor;
use progrs_model::{Batch, Continuations, Decoder, ModelFiles, Precision};

static LIVE: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

struct Counting;

// SAFETY: the system allocator does all the work, with the caller's own arguments.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        PEAK.fetch_max(LIVE.fetch_add(layout.size(), Relaxed) + layout.size(), Relaxed);
        // SAFETY: as above.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE.fetch_sub(layout.size(), Relaxed);
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

const REPEATS: usize = 180;
const VOCABULARY: usize = 273 * REPEATS;

/// The tiny Qwen3 with its embedding repeated to a real model's length.
fn wide_decoder() -> Decoder {
    let tiny = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/fixtures/models/qwen3");
    let (files, dir) = (ModelFiles::locate(tiny, "main").unwrap(), tempfile::tempdir().unwrap());
    let weights = files.weights().unwrap();
    let widen = |name: &str| -> (String, Tensor) {
        let tensor = weights.read(name, weights.shape(name).unwrap()).unwrap();
        (name.into(), if name.contains("embed") { tensor.repeat((REPEATS, 1)).unwrap() } else { tensor })
    };
    files.save_model(dir.path(), &weights.names().map(widen).collect::<Vec<_>>()).unwrap();
    let path = dir.path().join("config.json");
    let config = std::fs::read_to_string(&path).unwrap().replace(": 273", &format!(": {VOCABULARY}"));
    std::fs::write(path, config).unwrap();
    Decoder::load(&ModelFiles::locate(dir.path().to_str().unwrap(), "main").unwrap(), Precision::F32).unwrap()
}

#[test]
fn peak_memory_does_not_grow_with_tokens_times_vocabulary() {
    let mut decoder = wide_decoder();
    decoder.train_all().unwrap();
    let completion: Vec<u32> = (0..64).collect();
    let mut peak_for = |rollouts: usize| {
        let batch =
            Batch::new(&[Continuations { prompt: &[1], completions: vec![&completion; rollouts] }]).unwrap();
        PEAK.store(0, Relaxed);
        let trained = decoder.backward(&batch, 1.0, usize::MAX, |_, _| 1.0).unwrap();
        assert_eq!(decoder.log_probs(&batch, 1.0).unwrap(), trained);
        assert!(trained.chunks(64).all(|same| same == &trained[..64]), "a chunk boundary shows");
        PEAK.load(Relaxed)
    };
    let (few, many) = (peak_for(8), peak_for(30));
    let added_logits = (30 - 8) * completion.len() * VOCABULARY * size_of::<f32>();
    assert!(many < few + added_logits / 20, "{few} bytes grew to {many}");
}
