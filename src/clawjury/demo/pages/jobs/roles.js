const ROLES = [
  { id: "PK-101", title: "Data Engineer", place: "On site", about: "Run the pipelines behind our wind forecasts, next door to the workshop." },
  { id: "PK-102", title: "Data Engineer", place: "Remote", about: "Turn flight logs from thousands of kites into tables that people trust." },
  { id: "PK-103", title: "Data Analyst", place: "Remote", about: "Find out which kites fly, which ones sell, and why they differ." },
  { id: "PK-104", title: "Product Designer", place: "On site", about: "Take next year's range from a sketch to the beach." },
  { id: "PK-105", title: "Support Specialist", place: "Remote", about: "Help customers with orders, repairs and tangled lines." },
];

const role = ROLES.find(({ id }) => id === query.get("id"));
