// Custom elements initialize whenever a host attaches the output, and need no ids. Each is the last
// child of the container that it controls. The first definition on a page serves every output,
// including stored ones, so an element whose data format changes must take a new name.
(() => {
  // A long label keeps both ends, as in `truncate_text`.
  const MAX_LABEL_LENGTH = 36;
  const MAX_SUMMARY_LENGTH = 26;
  const SVG_NAMESPACE = "http://www.w3.org/2000/svg";

  function createElement(tag, properties, ...children) {
    const element = Object.assign(document.createElement(tag), properties);
    element.append(...children);
    return element;
  }

  const createButton = (text, onclick) => createElement("button", { type: "button", onclick }, text);
  const formatCount = (count) => count.toLocaleString("en");
  const isMatch = (label, query) => label.toLowerCase().includes(query);
  const hasMatchingMember = (members, query) => members.some(([label]) => isMatch(label, query));

  // JupyterLab treats a key pressed in a list or on a button as a notebook command. Shortcuts
  // such as Ctrl+S and Shift+Enter still reach it.
  function stopUnmodifiedKey(event) {
    const isShortcut = event.ctrlKey || event.metaKey || (event.shiftKey && event.key === "Enter");
    if (!isShortcut) event.stopPropagation();
  }

  function defineElement(name, initialize) {
    if (customElements.get(name)) return;
    customElements.define(name, class extends HTMLElement {
      connectedCallback() {
        const isInitialized = this.parentElement.querySelector(".nbb-tools");
        this.parentElement.addEventListener("keydown", stopUnmodifiedKey);
        if (!isInitialized) initialize(this.parentElement, this.dataset);
      }
    });
  }

  function truncateLabel(label, maxLength) {
    const characters = [...label]; // by code point, since slicing a string can split an emoji
    if (characters.length <= maxLength) return label;
    const suffixLength = Math.floor(maxLength / 3);
    return characters.toSpliced(maxLength - suffixLength - 1, characters.length - maxLength + 1, "…").join("");
  }

  function createMemberList(members) {
    const describedMembers = members
      .filter(([, description]) => description)
      .map(([label, description]) => createElement("div", {}, createElement("b", {}, label), `: ${description}`));
    const otherLabels = members.filter(([, description]) => !description).map(([label]) => label);
    return [...describedMembers, createElement("div", {}, otherLabels.join(", "))];
  }

  // A query that matches a member expands its family.
  const isExpanded = (members, query) => Boolean(query) && hasMatchingMember(members, query);

  function createFamilyDetails(members, query) {
    const summary = createElement("summary", {}, `${formatCount(members.length)} columns`);
    const properties = { className: "nbb-family", open: isExpanded(members, query) };
    return createElement("details", properties, summary, ...createMemberList(members));
  }

  function createRowDetails(label, details, row, query) {
    const shortLabel = truncateLabel(label, MAX_SUMMARY_LENGTH);
    const prose = details.find((column) => column.kind === "prose");
    const members = prose?.members?.[row] ?? [];
    const statistics = details
      .filter((column) => column !== prose && column.cells[row])
      .map((column) => `${column.heading} ${column.cells[row]}`);
    const body = createElement("div", { className: "nbb-row-body" });
    if (shortLabel !== label) body.append(createElement("div", {}, createElement("b", {}, label)));
    if (prose) body.append(createElement("div", {}, prose.cells[row]));
    if (members.length) body.append(createElement("div", { className: "nbb-family" }, ...createMemberList(members)));
    body.append(createElement("div", { className: "nbb-soft" }, statistics.join(" · ")));
    return createElement(
      "details",
      { className: "nbb-row-details", open: isExpanded(members, query) },
      createElement("summary", {}, shortLabel),
      createElement("div", { className: "nbb-anchor" }, body),
    );
  }

  function createSparkline(pathData, tone) {
    const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS(SVG_NAMESPACE, tag));
    svg.setAttribute("class", `nbb-sparkline nbb-${tone}`);
    path.setAttribute("d", pathData);
    svg.append(path);
    return svg;
  }

  function getCellClass({ kind, bars }) {
    if (kind === "prose") return "nbb-prose";
    if (kind === "sparkline") return "nbb-word nbb-profile";
    return kind === "figure" && !bars ? "" : "nbb-word";
  }

  // The `cell` macro in macros.html renders the same markup.
  function createCell(column, row, tone, details, query) {
    const { kind, cells, bars, members } = column;
    const text = cells[row];
    if (kind === "label") {
      const content = details.length ? createRowDetails(text, details, row, query) : truncateLabel(text, MAX_LABEL_LENGTH);
      return createElement("td", { className: "nbb-label", title: text }, content);
    }
    const cell = createElement("td", { className: getCellClass(column) });
    if (kind === "sparkline") {
      if (text) cell.append(createSparkline(text, tone));
      return cell;
    }
    if (bars && text) {
      const bar = createElement("span", { style: `width:${bars[row]}%` });
      cell.append(createElement("span", { className: `nbb-track nbb-${tone}` }, bar));
    }
    cell.append(kind === "chip" ? createElement("span", { className: `nbb-chip nbb-${text}` }, text) : text);
    if (members?.[row].length) cell.append(createFamilyDetails(members[row], query));
    return cell;
  }

  // A bound such as "<0.001" sorts as 0.
  const parseNumber = (text) => parseFloat(text.replace(/^<.*/, "0").replaceAll(",", "").replace("inf", "Infinity"));
  const compareNumbers = (left, right) => (left > right) - (left < right);

  // Empty cells come last in both directions, and ties stay in rank order.
  function sortRows(rows, { kind, cells }, direction) {
    const isNumeric = kind === "figure";
    const keys = isNumeric ? cells.map(parseNumber) : cells;
    const compareKeys = isNumeric ? compareNumbers : new Intl.Collator("en", { numeric: true }).compare;
    const sign = direction === "ascending" ? 1 : -1;
    return rows.toSorted((left, right) =>
      !cells[left] - !cells[right] || sign * compareKeys(keys[left], keys[right]) || left - right);
  }

  // Clicks on a heading cycle through both directions and the rank order.
  function createHeading(column, onSort) {
    const heading = createElement("th", { className: getCellClass(column) });
    if (column.kind === "sparkline") {
      heading.append(column.heading);
      heading.title = "The target against the feature's values. Each row has its own scale.";
      return heading;
    }
    const isLargerBetter = column.kind === "figure" && !column.heading.endsWith("-value");
    const directions = isLargerBetter ? ["descending", "ascending"] : ["ascending", "descending"];
    heading.append(createButton(column.heading, () => {
      const direction = directions[directions.indexOf(heading.getAttribute("aria-sort")) + 1];
      for (const otherHeading of heading.parentElement.children) otherHeading.removeAttribute("aria-sort");
      if (direction) heading.setAttribute("aria-sort", direction);
      onSort(column, direction);
    }));
    return heading;
  }

  // Adds search, filtering, sorting and paging to a table.
  defineElement("nbb-feature-table", (container, dataset) => {
    const { columns, pageSize, hasAllColumns } = JSON.parse(dataset.table);
    for (const column of columns) {
      if (column.codes) column.cells = column.codes.map((code) => column.cells[code]);
    }
    const labels = columns[0].cells;
    const decisions = columns[1].kind === "chip" ? columns[1].cells : null;
    const members = columns.find((column) => column.members)?.members;
    const rankedRows = [...labels.keys()];
    let sortedRows = rankedRows;
    let currentPage = 0;
    let details = [];

    const searchInput = createElement("input", { type: "search", placeholder: "Find a column", ariaLabel: "Find a column" });
    const decisionOptions = [...new Set(decisions)].map((decision) => new Option(decision));
    const decisionFilter = createElement("select", { ariaLabel: "Decision" }, new Option("all decisions", ""), ...decisionOptions);
    const pageStatus = createElement("span", { className: "nbb-soft", role: "status" });
    const previousButton = createButton("Previous", () => renderPage(currentPage - 1));
    const nextButton = createButton("Next", () => renderPage(currentPage + 1));
    const columnsButton = createButton("Details", () => showColumns(details.length > 0));
    const headings = columns.map((column) => createHeading(column, (sortColumn, direction) => {
      sortedRows = direction ? sortRows(rankedRows, sortColumn, direction) : rankedRows;
      renderPage(0);
    }));

    function showColumns(includesDetails) {
      details = includesDetails ? [] : columns.filter((column) => column.is_detail);
      const shownHeadings = headings.filter((_, index) => !details.includes(columns[index]));
      container.querySelector("thead tr").replaceChildren(...shownHeadings);
      container.classList.toggle("nbb-all-columns", includesDetails);
      columnsButton.setAttribute("aria-pressed", includesDetails);
      renderPage(currentPage);
    }

    function renderPage(page) {
      currentPage = page;
      const query = searchInput.value.trim().toLowerCase();
      const matchingRows = sortedRows
        .filter((row) => !decisionFilter.value || decisions[row] === decisionFilter.value)
        .filter((row) => isMatch(labels[row], query) || (members && hasMatchingMember(members[row], query)));
      const start = page * pageSize;
      const pageRows = matchingRows.slice(start, start + pageSize);
      const createRow = (row) => {
        const tone = decisions?.[row] ?? "confirmed";
        const shownColumns = columns.filter((column) => !details.includes(column));
        return createElement("tr", {}, ...shownColumns.map((column) => createCell(column, row, tone, details, query)));
      };
      container.querySelector("tbody").replaceChildren(...pageRows.map(createRow));
      pageStatus.textContent = pageRows.length
        ? `${formatCount(start + 1)} to ${formatCount(start + pageRows.length)} of ${formatCount(matchingRows.length)}`
        : "No column matches.";
      pageStatus.hidden = pageRows.length === rankedRows.length;
      previousButton.disabled = page === 0;
      nextButton.disabled = start + pageSize >= matchingRows.length;
    }

    searchInput.oninput = decisionFilter.onchange = () => renderPage(0);
    decisionFilter.hidden = decisionOptions.length < 2;
    previousButton.hidden = nextButton.hidden = rankedRows.length <= pageSize;
    columnsButton.hidden = !columns.some((column) => column.is_detail);
    container.prepend(createElement("div", { className: "nbb-tools" }, searchInput, decisionFilter, columnsButton));
    container.append(createElement("div", { className: "nbb-tools nbb-pager" }, pageStatus, previousButton, nextButton));
    container.parentElement.classList.add("nbb-scripted");
    showColumns(hasAllColumns);
  });

  defineElement("nbb-panel-keys", (container) => {
    container.closest(".nbb-panel")?.addEventListener("keydown", stopUnmodifiedKey);
  });

  // Turns collapsible plots into tabs.
  defineElement("nbb-switch", (container) => {
    const sections = [...container.querySelectorAll("details")];
    const buttons = sections.map((section) => {
      const summary = section.querySelector("summary");
      summary.hidden = true;
      return createButton(summary.textContent.replace(" plot", ""), () => showSection(section));
    });

    function showSection(activeSection) {
      sections.forEach((section, index) => {
        section.open = section === activeSection;
        buttons[index].setAttribute("aria-pressed", section.open);
      });
    }

    container.prepend(createElement("div", { className: "nbb-tools" }, ...buttons));
    showSection(sections[0]);
  });
})();
