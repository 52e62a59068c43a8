//! What the Python tests, which compare whole images with OpenCV's, cannot reach.

use mxrs_image::Interpolation::{Area, Cubic, Lanczos, Linear, Nearest};
use mxrs_image::{Image, Interpolation, Rect, Size, resize, resize_and_crop, warp_affine};

const MODES: [Interpolation; 5] = [Nearest, Linear, Cubic, Area, Lanczos];

fn noise(width: usize, height: usize, channels: usize) -> Image {
    let pixels = (0..width * height * channels).map(|i| (i * i * 31 % 251) as u8).collect();
    Image::new(Size { width, height }, channels, pixels).unwrap()
}

#[test]
fn a_crop_of_a_resized_view_is_that_part_of_the_resized_copy() {
    for (mode, channels) in MODES.into_iter().flat_map(|mode| [1, 3, 6].map(|channels| (mode, channels))) {
        let whole = noise(50, 40, channels);
        let view = whole.view().crop(Rect { x: 3, y: 5, width: 41, height: 30 }).unwrap();
        for (width, height) in [(9, 8), (41, 30), (90, 17)] {
            let (size, crop) = (Size { width, height }, Rect { x: 2, y: 3, width: width - 2, height: 4 });
            let resized = resize(view.to_image().unwrap().view(), size, mode).unwrap();
            let expected = resized.view().crop(crop).unwrap().to_image();
            assert_eq!(resize_and_crop(view, size, crop, mode), expected, "{mode:?} to {size}");
        }
    }
}

#[test]
fn one_colour_stays_that_colour_between_any_sizes() {
    for (from, to) in (1..24).flat_map(|from| (1..24).map(move |to| (from, to))) {
        let plain = Image::new(Size { width: from, height: from }, 1, vec![200f32; from * from]).unwrap();
        for mode in MODES {
            let resized = resize(plain.view(), Size { width: to, height: to }, mode).unwrap();
            assert!(
                resized.pixels().iter().all(|level| (level - 200.0).abs() < 0.01),
                "{mode:?} {from} to {to}"
            );
        }
    }
}

#[test]
fn a_warp_by_whole_pixels_moves_them_and_fills_the_rest() {
    let image = noise(6, 4, 3);
    let (quarter_turn, size) = ([[0.0, -1.0, 3.0], [1.0, 0.0, 0.0]], Size { width: 5, height: 6 });
    for mode in MODES {
        let turned = warp_affine(image.view(), quarter_turn, size, mode, &[7, 8]).unwrap();
        assert_eq!(turned.view().pixel(1, 5), image.view().pixel(5, 2), "{mode:?}");
        assert_eq!(turned.view().pixel(4, 0), [7, 8, 0], "{mode:?}");
    }
}

#[test]
fn a_warp_by_half_a_pixel_blends_with_the_fill() {
    let image = Image::new(Size { width: 2, height: 1 }, 1, vec![10, 31]).unwrap();
    let shifted = warp_affine(image.view(), [[1.0, 0.0, 0.5], [0.0, 1.0, 0.0]], image.size(), Linear, &[100]);
    assert_eq!(shifted.unwrap().pixels(), [55, 21]);
}

#[test]
fn mirroring_keeps_the_order_of_the_channels() {
    for channels in [1, 3, 4] {
        let (image, mut mirrored) = (noise(5, 2, channels), noise(5, 2, channels));
        mirrored.mirror();
        assert_eq!(mirrored.view().pixel(1, 1), image.view().pixel(3, 1));
    }
}

#[test]
fn an_impossible_size_is_an_error() {
    let refusal = |width, height| resize(noise(2, 2, 3).view(), Size { width, height }, Linear).unwrap_err();
    assert!(refusal(0, 5).message().contains("is empty"));
    assert!(refusal(1 << 30, 1 << 30).message().contains("out of memory"));
}
