for (const heading of document.querySelectorAll("thead th")) {
  heading.addEventListener("click", () => {
    const table = heading.closest("table");
    const direction = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    table.querySelector("[aria-sort]")?.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");

    const compare = (first, second) => {
      const [a, b] = [first, second].map((row) => row.cells[heading.cellIndex]);
      if (!heading.classList.contains("number")) {
        return direction * a.textContent.localeCompare(b.textContent, "en", { numeric: true });
      }
      // Cells without a number stay at the bottom either way.
      const [x, y] = [a, b].map((cell) => Number(cell.dataset.value));
      return isNaN(x) - isNaN(y) || direction * (x - y) || 0;
    };
    const body = table.tBodies[0];
    body.append(...[...body.rows].sort(compare));
  });
}
