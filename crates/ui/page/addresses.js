// The address plan and the switch's ports.

/** @import { Design, Subnet } from "./types.js" */

import { element, find, measured, prose, table } from "./dom.js";

const filter = /** @type {HTMLInputElement} */ (find("#filter"));
filter.addEventListener("input", applyFilter);

/** @param {Design} design */
export function showAddresses({ plan, networks, addresses, ports, notes }) {
  const rows = plan.networks.map((network, index) => {
    const own = plan.addresses.filter((fixed) => fixed.network === network.name);
    return [
      ...(networks.rows[index] ?? []),
      map(
        network,
        own.map((fixed) => fixed.address),
      ),
    ];
  });
  find("#networks").replaceChildren(table([...networks.head, "Use"], rows));
  find("#fixed").replaceChildren(table(addresses.head, addresses.rows));
  find("#ports").replaceChildren(table(ports.head, ports.rows));
  find("#notes").replaceChildren(...notes.map((note) => element("li", "", ...prose(note))));
  applyFilter();
}

function applyFilter() {
  const wanted = filter.value.trim().toLowerCase();
  for (const row of find("#fixed").querySelectorAll("tbody tr")) {
    const holds = [...row.children].some((cell) =>
      cell.textContent?.toLowerCase().includes(wanted),
    );
    row.toggleAttribute("hidden", !holds);
  }
}

/**
 * A subnet as a bar. The tables say the same in words.
 * @param {Subnet} network
 * @param {string[]} fixed
 */
function map({ subnet, gateway, pools }, fixed) {
  const [base = "", prefix] = subnet.split("/");
  const size = 2 ** (32 - Number(prefix));
  const band = (/** @type {string} */ kind, /** @type {string} */ first, last = first) =>
    measured(element("span", kind), {
      from: (number(first) - number(base)) / size,
      share: (number(last) - number(first) + 1) / size,
    });
  const ticks = [...(gateway ? [gateway] : []), ...fixed].map((address) => band("tick", address));
  return element(
    "div",
    "subnet",
    ...pools.map(({ first, last }) => band("pool", first, last)),
    ...ticks,
  );
}

/** @param {string} address */
function number(address) {
  return address.split(".").reduce((sum, octet) => sum * 256 + Number(octet), 0);
}
