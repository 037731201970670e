// Draws slices of the volumes that packing.py wrote into the page.
"use strict";

const scene = JSON.parse(document.getElementById("scene").textContent);
const stridesOf = ([, rows, columns]) => [rows * columns, columns, 1];
const strides = stridesOf(scene.shape);
const otherAxes = (axis) => [0, 1, 2].filter((other) => other !== axis);
const pixel = (red, green, blue, alpha = 255) => red | (green << 8) | (blue << 16) | (alpha << 24);
const greyPixel = (level) => pixel(level, level, level);
const channels = (colour) => [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16));
const labelPixels = [0, ...scene.colours.map((colour) => pixel(...channels(colour)))];

async function inflate({ deflated, bits, block }) {
  const bytes = Uint8Array.from(atob(deflated), (letter) => letter.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  const packed = new Uint8Array(await new Response(stream).arrayBuffer());
  const [slices, rows, columns] = scene.shape;
  const [slice, row] = stridesOf(scene.shape.map((length, axis) => Math.ceil(length / block[axis])));
  const volume = new Uint8Array(slices * rows * columns);
  for (let z = 0, i = 0; z < slices; z++) {
    for (let y = 0; y < rows; y++) {
      const start = Math.floor(z / block[0]) * slice + Math.floor(y / block[1]) * row;
      for (let x = 0; x < columns; x++) {
        const bit = (start + Math.floor(x / block[2])) * bits;
        volume[i++] = (packed[bit >> 3] >> (bit & 7)) & ((1 << bits) - 1);
      }
    }
  }
  return volume;
}

async function untile({ picture, axis, across }) {
  const image = new Image();
  image.src = picture;
  await image.decode();
  const context = new OffscreenCanvas(image.width, image.height).getContext("2d");
  context.drawImage(image, 0, 0);
  const sheet = context.getImageData(0, 0, image.width, image.height).data;
  const [down, right] = otherAxes(axis);
  const [height, width] = [scene.shape[down], scene.shape[right]];
  const volume = new Uint8Array(scene.shape[axis] * height * width);
  for (let tile = 0; tile < scene.shape[axis]; tile++) {
    for (let row = 0; row < height; row++) {
      const from = (Math.floor(tile / across) * height + row) * width * across + (tile % across) * width;
      const to = tile * strides[axis] + row * strides[down];
      for (let x = 0; x < width; x++) volume[to + x * strides[right]] = sheet[4 * (from + x)];
    }
  }
  return volume;
}

async function unpackLayers() {
  const unpack = async ([name, layer]) => [name, await (layer.picture ? untile : inflate)(layer)];
  return Object.fromEntries(await Promise.all(Object.entries(scene.layers).map(unpack)));
}

// One slice on a canvas. Its drawing methods take functions of a voxel's flat index.
class Pane {
  constructor(canvas, view, slice) {
    const [down, right] = otherAxes(view.axis);
    [this.height, this.width] = [scene.shape[down], scene.shape[right]];
    this.voxel = (x, y) => slice * strides[view.axis] + y * strides[down] + x * strides[right];
    canvas.style.aspectRatio = view.size.join(" / ");
    canvas.width = Math.max(1, Math.round(canvas.clientWidth * devicePixelRatio));
    canvas.height = Math.max(1, Math.round((canvas.width * view.size[1]) / view.size[0]));
    this.scale = [canvas.width / this.width, canvas.height / this.height];
    this.context = canvas.getContext("2d");
  }

  fill(pixelAt, opacity = 1, smooth = false) {
    const { width, height, context } = this;
    const image = new ImageData(width, height);
    const pixels = new Int32Array(image.data.buffer);
    for (let y = 0; y < height; y++) {
      for (let x = 0; x < width; x++) pixels[y * width + x] = pixelAt(this.voxel(x, y));
    }
    const small = new OffscreenCanvas(width, height);
    small.getContext("2d").putImageData(image, 0, 0);
    context.globalAlpha = opacity;
    context.imageSmoothingEnabled = smooth;
    context.drawImage(small, 0, 0, context.canvas.width, context.canvas.height);
  }

  // Marching squares: in each cell of four voxels, join the sides on which they differ.
  outline(isInside, colour, opacity) {
    const inside = (x, y) =>
      x >= 0 && y >= 0 && x < this.width && y < this.height && isInside(this.voxel(x, y));
    const lines = [];
    for (let y = 0; y <= this.height; y++) {
      for (let x = 0; x <= this.width; x++) {
        const [a, b, c, d] = [inside(x - 1, y - 1), inside(x, y - 1), inside(x, y), inside(x - 1, y)];
        if (a !== b) lines.push([x, y - 0.5]);
        if (b !== c) lines.push([x + 0.5, y]);
        if (c !== d) lines.push([x, y + 0.5]);
        if (d !== a) lines.push([x - 0.5, y]);
      }
    }
    this.stroke(lines, colour, opacity);
  }

  // Each label's edge towards those below it, so that an edge between two is drawn once.
  outlineLabels(labels, opacity) {
    scene.colours.forEach((colour, k) => k && this.outline((i) => labels[i] > k, colour, opacity));
  }

  // `ends` holds two points for each line, in voxels.
  stroke(ends, colour, opacity) {
    const { context, scale } = this;
    Object.assign(context, { globalAlpha: opacity, strokeStyle: colour, lineWidth: 1.25 * devicePixelRatio });
    context.beginPath();
    ends.forEach(([x, y], n) => context[n % 2 ? "lineTo" : "moveTo"](x * scale[0], y * scale[1]));
    context.stroke();
  }
}

function redrawOnChange(draw) {
  document.addEventListener("input", draw);
  addEventListener("resize", draw);
  draw();
  document.body.dataset.ready = "";
}
