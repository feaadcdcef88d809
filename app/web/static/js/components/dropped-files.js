// Lists the files of a drop event as `{file, path}`, recursing into directories.

const readFile = (entry) => new Promise((resolve, reject) => entry.file(resolve, reject));
const readEntryBatch = (reader) =>
  new Promise((resolve, reject) => reader.readEntries(resolve, reject));

async function listFilesRecursively(entry) {
  const path = entry.fullPath.slice(1);
  try {
    if (entry.isFile) return [{ file: await readFile(entry), path }];
    const reader = entry.createReader();
    const children = [];
    // `readEntries` returns up to 100 entries per call, and an empty array at the end.
    let batch;
    do {
      batch = await readEntryBatch(reader);
      children.push(...batch);
    } while (batch.length);
    return (await Promise.all(children.map(listFilesRecursively))).flat();
  } catch (error) {
    throw new Error(`The browser cannot read ${path}: ${error.message}`, { cause: error });
  }
}

export async function readDroppedFiles(dataTransfer) {
  // The browser clears `dataTransfer.items` at the first await.
  const listings = [...dataTransfer.items]
    .filter((item) => item.kind === "file")
    .map((item) => {
      const entry = item.webkitGetAsEntry();
      const file = item.getAsFile();
      return entry?.isDirectory ? listFilesRecursively(entry) : { file, path: file.name };
    });
  return (await Promise.all(listings)).flat();
}
