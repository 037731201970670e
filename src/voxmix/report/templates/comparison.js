const controls = document.getElementById("controls").elements;
const canvases = [...document.querySelectorAll("canvas")];
let shownView = null;

function switchTo(view) {
  shownView = view;
  Object.assign(controls.slice, { max: view.numbers.length - 1, value: view.start });
  for (const canvas of canvases) {
    canvas.parentNode.querySelectorAll("b").forEach((mark, n) => (mark.textContent = view.sides[n]));
  }
}

unpackLayers().then((layers) => {
  const reference = layers[canvases[0].dataset.layer];
  redrawOnChange(() => {
    const view = scene.views[controls.view.value];
    if (view !== shownView) switchTo(view);
    const [slice, opacity] = [controls.slice.valueAsNumber, controls.opacity.valueAsNumber / 100];
    controls.number.value = controls.slice.ariaValueText = view.numbers[slice];
    for (const canvas of canvases) {
      const [pane, labels] = [new Pane(canvas, view, slice), layers[canvas.dataset.layer]];
      const overlay = controls.overlay.value;
      pane.fill((i) => greyPixel(layers.image[i]), 1, true);
      if (overlay === "outlines") pane.outlineLabels(labels, opacity);
      else if (overlay === "labels") pane.fill((i) => labelPixels[labels[i]], opacity);
      else pane.fill((i) => (labels[i] === reference[i] ? pixel(0, 0, 0) : labelPixels[labels[i]]), opacity);
    }
  });
});
