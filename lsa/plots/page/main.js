// Choose the data source, and start the page.

const embeddedData = JSON.parse(getElement("data").textContent);
const source = embeddedData ? new EmbeddedSource(embeddedData) : new ServerSource();
const explorer = new Explorer();

/** Enable search and field filters, which work while the server is still computing the map. */
async function startLiveSearch() {
  getElement("filter").placeholder = "Search by meaning and keyword";
  getElement("overview").textContent = "Computing the map…";
  explorer.renderRoute({ focus: false });
  const fieldNames = Object.keys(await source.loadFields());
  getElement("field-filter").elements.field.append(...fieldNames.map((name) => new Option(name, name)));
  getElement("field-filter").hidden = !fieldNames.length;
}

async function startPage() {
  document.querySelector("footer").hidden = source.isLive;
  if (source.isLive) await startLiveSearch();
  const overview = await source.loadOverview();
  document.title = `${overview.title} · lsa`;
  document.querySelector("h1").textContent = overview.title;
  getElement("explorer").hidden = !overview.map && !source.isLive;
  getElement("explorer").classList.toggle("no-map", !overview.map);
  explorer.setOverview(overview);
  renderSections(overview);
  const focusKey = document.activeElement.dataset.key;
  const hasFocus = explorer.panel.contains(document.activeElement);
  await explorer.renderRoute({ focus: hasFocus, focusKey, scrollTop: explorer.panel.scrollTop });
}

// Section links only scroll, because the URL fragment holds the explorer's state.
for (const link of document.querySelectorAll("nav a")) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    const heading = document.querySelector(`${link.hash} h2`);
    Object.assign(heading, { tabIndex: -1 }).focus();
    heading.scrollIntoView();
  });
}

startPage().catch((error) => (getElement("overview").textContent = error.message));
