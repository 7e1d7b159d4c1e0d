const COFFEES = [
  { id: "harbour-espresso", name: "Harbour Espresso", notes: "Dark roast. Cocoa and walnut.", price: 12, colour: "#9a6a4a" },
  { id: "harbour-decaf", name: "Harbour Decaf", notes: "Dark roast. Cocoa, without the caffeine.", price: 13, colour: "#7fa6b8" },
  { id: "orchard-filter", name: "Orchard Filter", notes: "Light roast. Apricot and honey.", price: 14, colour: "#eeb058" },
  { id: "orchard-decaf", name: "Orchard Decaf", notes: "Light roast. Red apple and caramel.", price: 15, colour: "#dc8572" },
  { id: "meadow-blend", name: "Meadow Blend", notes: "Medium roast. Hazelnut and toffee.", price: 11, colour: "#93b383" },
  { id: "night-ferry", name: "Night Ferry", notes: "Dark roast. Molasses and smoke.", price: 13, colour: "#77739f" },
];

const findCoffee = (id) => COFFEES.find((coffee) => coffee.id === id);
const loadCart = () => JSON.parse(sessionStorage.cart ?? "[]");
const saveCart = (items) => (sessionStorage.cart = JSON.stringify(items));
const linePrice = (item) => findCoffee(item.product).price * item.quantity;
const cartTotal = () => loadCart().reduce((sum, item) => sum + linePrice(item), 0);

function bag(coffee) {
  return element("div", { className: "bag", style: `background: ${coffee.colour}` });
}
