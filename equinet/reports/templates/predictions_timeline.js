// The viewer next to each timeline, which previews the sample of the selected marker. A marker is
// a point, a coverage bar or a peak button, and its `data-sample-index` refers to a <template>.
const listMarkers = (container) => [...container.querySelectorAll("[data-sample-index]")];

/** Return the marker in `panel` that is horizontally nearest to the viewport coordinate `clientX`. */
function findNearestMarker(panel, clientX) {
  const computeDistance = (marker) => {
    const { left, right } = marker.getBoundingClientRect();
    return Math.abs((left + right) / 2 - clientX);
  };
  return listMarkers(panel).sort((a, b) => computeDistance(a) - computeDistance(b))[0];
}

/** Attach the event handlers of one `.timeline` element, and preview its highest peak. */
function initializeViewer(timeline) {
  const viewer = timeline.querySelector(".viewer");
  const previewTemplates = timeline.querySelectorAll("template");
  const peakButtons = [...timeline.querySelectorAll(".peaks button")];
  let selectedMarker;

  function renderPreview(marker) {
    selectedMarker?.classList.remove("selected");
    selectedMarker = marker;
    marker.classList.add("selected");
    viewer.querySelector(".caption").textContent = marker.dataset.label;
    const preview = previewTemplates[marker.dataset.sampleIndex].content.cloneNode(true);
    viewer.querySelector(".preview").replaceChildren(preview);
    const itemName = marker.closest(".row").dataset.item;
    for (const gradeLabel of viewer.querySelectorAll("[data-item]")) {
      gradeLabel.classList.toggle("selected", gradeLabel.dataset.item === itemName);
    }
  }

  /** Preview `marker` and open the viewer, which is initially hidden on narrow screens. */
  function selectMarker(marker) {
    if (!marker) return;
    renderPreview(marker);
    viewer.classList.add("open");
    marker.closest(".row").scrollIntoView({ block: "nearest" });
  }

  /** Move the selection by `offset` within `markers`, without wrapping, or else to the first. */
  function moveSelection(markers, offset) {
    const selectedIndex = markers.indexOf(selectedMarker);
    selectMarker(selectedIndex < 0 ? markers[0] : markers[selectedIndex + offset] ?? selectedMarker);
  }

  for (const panel of timeline.querySelectorAll(".row svg")) {
    // A touch is less precise than a point's radius, so select the nearest marker.
    panel.onclick = ({ clientX }) => selectMarker(findNearestMarker(panel, clientX));
    panel.onkeydown = ({ key }) => {
      const offset = { ArrowLeft: -1, ArrowRight: 1 }[key];
      if (offset) moveSelection(listMarkers(panel), offset);
    };
  }
  for (const button of peakButtons) button.onclick = () => selectMarker(button);
  for (const button of viewer.querySelectorAll("[data-step]")) {
    button.onclick = () => moveSelection(listMarkers(selectedMarker.parentNode), Number(button.dataset.step));
  }
  viewer.querySelector(".close").onclick = () => viewer.classList.remove("open");

  const getPeakGrade = (button) => Number(button.querySelector(".grade").textContent);
  const initialMarker = peakButtons.sort((a, b) => getPeakGrade(b) - getPeakGrade(a))[0] ?? listMarkers(timeline)[0];
  // The first preview is deferred, so that a collapsed timeline loads no image.
  timeline.ontoggle = () => {
    if (timeline.open && initialMarker && !selectedMarker) renderPreview(initialMarker);
  };
  timeline.ontoggle();
}

document.querySelectorAll(".timeline:has(.viewer)").forEach(initializeViewer);
