// Allocates native buffers from one JavaScript function, first interpreted and then optimised.
"use strict";

/** @param {number} bytes */
function keepBuffer(bytes) {
    return new ArrayBuffer(bytes);
}

const kept = [];
for (let i = 0; i < 30000; i++) {
    kept.push(keepBuffer(1000));
}
console.log(kept.length);
