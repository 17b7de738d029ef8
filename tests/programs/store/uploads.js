// Keeps 25 MiB of Buffers in each of eight rounds, and waits for a line of input after each.
"use strict";
const fs = require("fs");

/** @type {Buffer[]} */
const kept = [];

function keepUpload() {
    kept.push(Buffer.alloc(16384, 1));
}

for (let round = 0; round < 8; round++) {
    for (let i = 0; i < 1600; i++) {
        keepUpload();
    }
    fs.writeSync(1, `${process.pid}\n`);
    fs.readSync(0, Buffer.alloc(1));
}
