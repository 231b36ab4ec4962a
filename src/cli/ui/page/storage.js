// What outlasts a reload. It belongs to this tab and this port alone.

export const recall = (name) => JSON.parse(sessionStorage.getItem(name));
export const remember = (name, value) => sessionStorage.setItem(name, JSON.stringify(value ?? null));
