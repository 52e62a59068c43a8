//! Detection labels, and how they follow the image. Coordinates are fractions of its width and height.

use mxrs_core::{Result, bail, ensure};

#[derive(Clone, Copy)]
pub(super) struct Region {
    pub x: f32,
    pub y: f32,
    pub width: f32,
    pub height: f32,
}

impl Region {
    pub fn area(self) -> f32 {
        self.width * self.height
    }

    pub fn shared_area(self, other: Self) -> f32 {
        let width = (self.x + self.width).min(other.x + other.width) - self.x.max(other.x);
        let height = (self.y + self.height).min(other.y + other.height) - self.y.max(other.y);
        width.max(0.0) * height.max(0.0)
    }

    pub fn holds_centre_of(self, other: Self) -> bool {
        (self.x..self.x + self.width).contains(&(other.x + other.width / 2.0))
            && (self.y..self.y + self.height).contains(&(other.y + other.height / 2.0))
    }
}

pub(super) struct Boxes {
    header: Vec<f32>,
    /// Class, left, top, right, bottom, and anything more.
    objects: Vec<Vec<f32>>,
}

fn region(object: &[f32]) -> Region {
    Region { x: object[1], y: object[2], width: object[3] - object[1], height: object[4] - object[2] }
}

impl Boxes {
    /// Leaves out boxes without an area.
    pub fn parse(label: &[f32]) -> Result<Self> {
        let length = label.len();
        let [header, object, ..] = *label else { bail!("its label is one number, and so holds no boxes") };
        let (header, object) = (header as usize, object as usize);
        ensure!(
            (2..=length).contains(&header) && object >= 5 && (length - header).is_multiple_of(object),
            "its label has {length} numbers, which is not a header of {header} (at least 2) and objects of \
             {object} (at least 5)"
        );
        let objects =
            label[header..].chunks(object).filter(|object| object[3] > object[1] && object[4] > object[2]);
        Ok(Self { header: label[..header].to_vec(), objects: objects.map(<[f32]>::to_vec).collect() })
    }

    pub fn into_label(self) -> Vec<f32> {
        self.header.into_iter().chain(self.objects.into_iter().flatten()).collect()
    }

    pub fn regions(&self) -> impl ExactSizeIterator<Item = Region> {
        self.objects.iter().map(|object| region(object))
    }

    pub fn retain(&mut self, keep: impl Fn(Region) -> bool) {
        self.objects.retain(|object| keep(region(object)));
    }

    pub fn mirror(&mut self) {
        for object in &mut self.objects {
            (object[1], object[3]) = (1.0 - object[3], 1.0 - object[1]);
        }
    }

    /// Follows an image that is cut down, or padded, to a frame.
    pub fn reframe(&mut self, frame: Region) {
        for object in &mut self.objects {
            for (low, start, length) in [(1, frame.x, frame.width), (2, frame.y, frame.height)] {
                object[low] = ((object[low] - start) / length).max(0.0);
                object[low + 2] = ((object[low + 2] - start) / length).min(1.0);
            }
        }
    }
}
