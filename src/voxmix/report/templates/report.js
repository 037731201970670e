const controls = document.getElementById("controls").elements;
const sliders = scene.views.map((view) => document.getElementById(`slice-${view.axis}`));

// The classes' maps sum to 1, so the page leaves one out.
function completeMaps(layers) {
  const { labels } = layers;
  const names = Array.from({ length: scene.classes }, (_, k) => `map-${k + 1}`);
  const given = names.filter((name) => name in layers).map((name) => layers[name]);
  if (!given.length) return;
  const rest = new Uint8ClampedArray(labels.length);
  const doubt = new Uint8ClampedArray(labels.length);
  for (let i = 0; i < labels.length; i++) {
    if (!labels[i] || labels[i] > scene.classes) continue;
    let [left, largest] = [255, 0];
    for (const map of given) {
      left -= map[i];
      largest = Math.max(largest, map[i]);
    }
    rest[i] = left;
    doubt[i] = (255 - Math.max(largest, left)) * 2;
  }
  layers[names.find((name) => !(name in layers))] = rest;
  layers.uncertainty ??= doubt;
}

function drawImage(pane, layers) {
  const [image, state] = controls.image.value.split(" ");
  const [grey, bias] = [layers[`image-${image}`], layers[`bias-${image}`]];
  const gains = scene.gains[image];
  const before = (i) => Math.min(255, Math.round(grey[i] * (layers.labels[i] ? gains[bias[i]] : 1)));
  pane.fill((i) => greyPixel(state === "before" ? before(i) : grey[i]), 1, true);
}

function drawOverlay(pane, layers) {
  const { labels, uncertainty } = layers;
  const [overlay, opacity] = [controls.overlay.value, controls.opacity.valueAsNumber / 100];
  if (overlay === "outlines") pane.outlineLabels(labels, opacity);
  else if (overlay === "labels") pane.fill((i) => labelPixels[labels[i]], opacity);
  else if (overlay === "mask") pane.outline((i) => labels[i] > 0, "#56b4e9", opacity);
  else if (overlay === "uncertainty") {
    pane.fill((i) => labels[i] && pixel(255, 60, 200, uncertainty[i]), opacity);
  } else if (overlay !== "none") {
    const label = Number(overlay);
    const [map, colour] = [layers[`map-${label}`], channels(scene.colours[label - 1])];
    const share = (i) => (map ? map[i] : 255 * (labels[i] === label));
    pane.fill((i) => labels[i] && pixel(...colour, share(i)), opacity);
  }
}

// Ticks at the edges show where the other two views cut this one.
function drawTicks(pane, view) {
  const [y, x] = otherAxes(view.axis).map((axis) => sliders[axis].valueAsNumber + 0.5);
  const [wide, high] = pane.scale.map((scale) => (8 * devicePixelRatio) / scale);
  const { width, height } = pane;
  const across = [0, wide, width - wide, width].map((at) => [at, y]);
  const down = [0, high, height - high, height].map((at) => [x, at]);
  pane.stroke([...across, ...down], "#fff", 0.8);
}

function drawField(pane, field, labels) {
  pane.fill((i) => labels[i] && pixel(...scene.fieldColours[field[i]]));
}

function scrollWithWheel(canvas, slider) {
  const turn = (event) => {
    const before = slider.value;
    slider.valueAsNumber += Math.sign(event.deltaY);
    if (slider.value === before) return; // at the last slice, the page scrolls on
    event.preventDefault();
    slider.dispatchEvent(new Event("input", { bubbles: true }));
  };
  canvas.addEventListener("wheel", (event) => event.ctrlKey || turn(event), { passive: false });
}

function moveOnClick(canvas, view) {
  canvas.addEventListener("click", (event) => {
    const shares = [event.offsetY / canvas.clientHeight, event.offsetX / canvas.clientWidth];
    otherAxes(view.axis).forEach((axis, n) => {
      sliders[axis].value = Math.floor(shares[n] * scene.shape[axis]);
    });
    canvas.dispatchEvent(new Event("input", { bubbles: true }));
  });
}

unpackLayers().then((layers) => {
  completeMaps(layers);
  const canvasOf = (view) => document.getElementById(`view-${view.axis}`);
  scene.views.forEach((view, n) => {
    scrollWithWheel(canvasOf(view), sliders[n]);
    if (scene.views.length > 1) moveOnClick(canvasOf(view), view);
  });
  redrawOnChange(() => {
    scene.views.forEach((view, n) => {
      const slice = sliders[n].valueAsNumber;
      document.getElementById(`number-${view.axis}`).textContent = view.numbers[slice];
      sliders[n].ariaValueText = view.numbers[slice];
      const pane = new Pane(canvasOf(view), view, slice);
      drawImage(pane, layers);
      drawOverlay(pane, layers);
      if (scene.views.length > 1) drawTicks(pane, view);
      for (const canvas of document.querySelectorAll(`canvas.field-${view.axis}`)) {
        drawField(new Pane(canvas, view, slice), layers[canvas.dataset.layer], layers.labels);
      }
    });
  });
});

document.getElementById("copy").addEventListener("click", async (event) => {
  const text = document.getElementById("methods");
  getSelection().selectAllChildren(text);
  await navigator.clipboard.writeText(text.innerText);
  event.target.textContent = "Copied";
});
