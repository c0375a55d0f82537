//! Files in and out.

use std::io::{Cursor, Write};

use armnn::{DataType, ElementType, TensorInfo};
use image::{ImageFormat, Rgb, RgbImage};

use crate::support::*;

const VALUES: [f32; 6] = [1.0, -2.5, 3.0, 40.0, 0.125, 6.0];

fn archive(members: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        zip.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

#[test]
fn every_form_of_a_tensor_gives_the_same_values() {
    let (folder, expected) = (Folder::echoing(DataType::F32, [1, 2, 3]), VALUES.map(f64::from));
    let wide: Vec<_> = "\u{feff}1\t-2.5\t3\r\n40\t.125\t6\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let binary = [
        ("a.npy", array([1, 2, 3], &VALUES)),
        ("a.NPY", array([2, 3], &expected)),
        ("nameless", array([1, 1, 2, 3], &VALUES)),
        ("a.npz", archive(&[("anything.npy", array([2, 3], &VALUES))])),
        ("a.raw", VALUES.map(f32::to_le_bytes).concat()),
        ("a.dat", VALUES.map(f32::to_le_bytes).concat()),
        ("wide.txt", wide),
    ];
    let texts = [
        "1 -2.5 3 40 0.125 6",
        "1:-2.5:3:40:0.125:6\n\n",
        "\u{feff}a,b,c\r\n1,-2.5,3\r\n\r\n4e1,0.125,+6,\r\n",
        "pixel 0,pixel 1,pixel 2\r1,-2.5,3\r40,0.125,6\r",
        ",0,1,2\n0,1,-2.5,3\n1,40,0.125,6\n",
        "sep=;\n1;-2,5;3\n40;0,125;6\n",
        "# made by hand\n\"1\", \"-2.5\", \"3\"\n\"40\", \"0.125\", \"6\"",
        "[[1. -2.5 3.]\n [40. 0.125 6.]]",
        "some:0, Float32 : 1 -2.5 3 40 0.125 6 ",
    ];
    for (name, contents) in binary.into_iter().chain(texts.map(|text| ("a.CSV", text.into()))) {
        assert_eq!(folder.echo(name, &contents, ""), expected, "{}", String::from_utf8_lossy(&contents));
    }
    for name in ["o.npy", "o.npz", "o.raw", "o.csv", "o.tsv", "o.txt"] {
        folder.ok(&format!("-m m -d a.npy -w {name}"));
        folder.ok(&format!("-m m -d {name} -C a.npy"));
    }
}

#[test]
fn integers_must_fit_and_keep_all_their_bits() {
    let folder = Folder::echoing(ElementType::quantized(DataType::I8, 0.5, 3), [2]);
    assert_eq!(folder.echo("a.txt", "-128 1.27e2", ""), [-128.0, 127.0]);
    assert_eq!(folder.echo("a.npy", array([2], &[5i64, -7]), ""), [5.0, -7.0]);
    for (text, cause) in [
        ("1\n128", "line 2: 128"),
        ("0.5 1", "-q"),
        ("1\n\nx7", "line 3: `x7`"),
        ("1,,2", "empty"),
        ("1\t2\t3\n4\t\t6", "line 2: a cell is empty"),
        ("1\n#DIV/0!\n2", "line 2: `#DIV/0!`"),
        ("1 nan", "NaN"),
        ("1 2 3", "expected 2 values"),
    ] {
        folder.put("bad.txt", text);
        folder.fails("-m m -d bad.txt", &[cause, "bad.txt"]);
    }
    folder.put("real.npy", array([2], &[0f32, 0.0]));
    folder.fails("-m m -d real.npy", &["int8[2]", "f32[2]"]);

    let folder = Folder::echoing(DataType::I64, [1]);
    folder.put("a.txt", "9007199254740993");
    assert!(folder.ok("-m m -d a.txt").stdout.starts_with("output_0: 9007199254740993\n"));
    let folder = Folder::echoing(DataType::F32, [1]);
    folder.put("a.npy", array([1], &[1e300]));
    folder.fails("-m m -d a.npy", &["does not fit f32"]);
}

#[test]
fn channels_first_data_is_refused_with_a_hint() {
    let folder = Folder::echoing(DataType::F32, [1, 4, 5, 3]);
    folder.put("a.npy", array([1, 3, 4, 5], &[0f32; 60]));
    folder.fails("-m m -d a.npy", &["[1, 4, 5, 3]", "[1, 3, 4, 5]", "channels-first"]);
}

#[test]
fn inputs_and_outputs_go_by_name() {
    let folder = Folder::new();
    folder.model(&[TensorInfo::new(DataType::I32, [1]), TensorInfo::new(DataType::I32, [1])], |_, inputs| inputs);
    folder.put("a", "1");
    folder.put("b", "2");
    folder.put("both.npz", archive(&[("input_1.npy", array([1], &[2])), ("input_0.npy", array([1], &[1]))]));
    for inputs in ["-d a,b", "-d a -d b", "-d input_1=b,input_0=a", "-i input_1,input_0 -d b,a", "-d both.npz"] {
        assert!(folder.ok(&format!("-m m {inputs}")).stdout.starts_with("output_0: 1\noutput_1: 2\n"), "{inputs}");
    }
    for outputs in ["-w output_1=o.csv", "-o output_1 -w o.csv", "-o output_1,output_0 -w o.csv,p.csv"] {
        folder.ok(&format!("-m m -d a,b {outputs}"));
        assert_eq!(folder.text("o.csv"), "2\n");
    }
    folder.fails("-m m -d inptu_1=b,input_0=a", &["`inptu_1`", "input_1"]);
    folder.fails("-m m -d a", &["1 files", "2 inputs"]);
}

#[test]
fn photos_are_laid_out_and_normalised() {
    let png = encoded(&RgbImage::from_fn(2, 1, |x, _| Rgb([[0, 51, 255], [10, 20, 30]][x as usize])), ImageFormat::Png);
    let folder = Folder::echoing(ElementType::quantized(DataType::I8, 1.0 / 128.0, 0), [1, 1, 2, 3]);
    assert_eq!(folder.echo("a.png", &png, ""), [-128.0, -77.0, 127.0, -118.0, -108.0, -98.0]);
    let folder = Folder::echoing(DataType::F32, [1, 3, 1, 2]);
    assert_eq!(folder.echo("a.PNG", &png, "--bgr --mean 1,0,0 --std 2"), [127.0, 14.5, 25.5, 10.0, 0.0, 5.0]);
    assert!(folder.ok("-m m -d a.PNG").stderr.contains("ImageNet"));
    let folder = Folder::echoing(DataType::F32, [1, 5, 5, 1]);
    assert_eq!(
        folder.echo("white.png", encoded(&RgbImage::from_pixel(9, 7, Rgb([255; 3])), ImageFormat::Png), ""),
        [1.0; 25]
    );
}

#[test]
fn a_photo_is_turned_upright() {
    let jpeg = encoded(&RgbImage::from_fn(32, 16, |x, _| Rgb([if x < 16 { 255 } else { 0 }; 3])), ImageFormat::Jpeg);
    // One Exif entry: turn a quarter clockwise. The white left half is then on top.
    let exif = b"\xFF\xE1\x00\x22Exif\0\0MM\0\x2A\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0";
    let pixels = Folder::echoing(DataType::U8, [2, 2, 1]).echo("a.jpg", [&jpeg[..2], exif, &jpeg[2..]].concat(), "");
    assert!(pixels[0].min(pixels[1]) > 180.0 && pixels[2].max(pixels[3]) < 70.0, "{pixels:?}");
}

#[test]
fn a_sound_is_mixed_down_and_padded() {
    let (mut file, spec) = (
        Cursor::new(Vec::new()),
        hound::WavSpec { channels: 2, sample_rate: 8000, bits_per_sample: 16, sample_format: hound::SampleFormat::Int },
    );
    let mut writer = hound::WavWriter::new(&mut file, spec).unwrap();
    [16384i16, 0, -32768, -32768].into_iter().for_each(|sample| writer.write_sample(sample).unwrap());
    writer.finalize().unwrap();
    assert_eq!(Folder::echoing(DataType::F32, [1, 3]).echo("a.wav", file.get_ref(), ""), [0.25, -1.0, 0.0]);
}

#[test]
fn a_folder_is_a_batch_in_which_a_bad_file_fails_alone() {
    let folder = Folder::echoing(DataType::F32, [1, 3]);
    [
        ("in/0.txt", "1"),
        ("in/a.txt", "1 5 2"),
        ("in/b.csv", "7,0,1"),
        ("in/notes.md", ""),
        ("names", "=cmd()\ntwo, \"2\"\nthree\n"),
    ]
    .iter()
    .for_each(|(name, text)| folder.put(name, text));
    folder.fails(
        "-m m -d in -w out --top 1 --labels names --csv best.csv",
        &["0.txt was not run", "notes.md is left out"],
    );
    assert_eq!(
        folder.text("best.csv"),
        "file,output,class,label,score\na.txt,output_0,1,\"two, \"\"2\"\"\",5\nb.csv,output_0,0,'=cmd(),7\n"
    );
    assert_eq!(folder.tensor("out/b.csv.output_0.npy").view().to_f64(), [7.0, 0.0, 1.0]);
}

#[test]
fn detections_are_listed_and_drawn() {
    let folder = Folder::new();
    folder.model(&[TensorInfo::new(DataType::U8, [1, 4, 4, 3])], |graph, _| {
        let boxes = graph.values([1, 2, 4], &[0.5f32, 0.25, 1.0, 0.75, 0.0, 0.0, 1.0, 1.0]);
        [boxes, graph.values([1, 2], &[7f32, 1.0]), graph.values([1, 2], &[0.9f32, 0.1]), graph.values([1], &[2f32])]
            .map(Result::unwrap)
            .into()
    });
    folder.put("a.png", encoded(&RgbImage::new(101, 101), ImageFormat::Png));
    let text = folder.ok("-m m -d a.png --labels labels.txt --draw b.png").stdout;
    assert!(text.starts_with("1 detections") && text.contains("0.900  seven  0.500  0.250  1.000"), "{text}");
    let drawn = image::open(folder.path("b.png")).unwrap().into_rgb8();
    assert_eq!(
        [(25, 80), (75, 80), (50, 100), (50, 80), (0, 0)].map(|(x, y)| drawn[(x, y)].0 != [0; 3]),
        [true, true, true, false, false]
    );
}
