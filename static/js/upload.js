import { onDrop } from "./dropping.js";
import { uploadForm } from "./upload-form.js";

onDrop(uploadForm(document.getElementById("upload")));
