export const meta = { name: 'review', description: 'List the changed files cheaply, then review them' }

const files = await agent('List the files that differ from main.', { label: 'list', model: 'haiku' })
return await agent(`Review these files:\n${files}`, { label: 'review', agentType: 'qa' })
